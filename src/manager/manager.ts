import { keyFor } from "../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../api/names.ts";
import type { RunningController } from "../kube/runtime/controller.ts";
import { runElection } from "../kube/runtime/leader.ts";
import { onReachableShards } from "../kube/runtime/reachable-shards.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { createManagerContext, type ManagerContext } from "./context.ts";
import { startBackupScheduleController } from "./controllers/backup-schedule/controller.ts";
import { startCatalogController } from "./controllers/catalog/controller.ts";
import { startClusters } from "./controllers/cluster/start.ts";
import { startCredentialController } from "./controllers/credential/controller.ts";
import { startDeadHostSweep } from "./controllers/host/dead-hosts.ts";
import { startHostMonitor } from "./controllers/host/monitor.ts";
import { startImageController } from "./controllers/machine-image/controller.ts";
import { startOfferController } from "./controllers/market/offer.ts";
import { startRentalController } from "./controllers/market/rental/controller.ts";
import { startNetworkController } from "./controllers/network/controller.ts";
import { startPoolController } from "./controllers/pool/controller.ts";
import { startSharedFolderController } from "./controllers/shared-folder/controller.ts";
import { startAbandonedRestoreSweep } from "./controllers/snapshot/abandoned.ts";
import { startSnapshotController } from "./controllers/snapshot/controller.ts";
import { startSnapshotSchedules } from "./controllers/snapshot/schedule.ts";
import { startVMController } from "./controllers/virtual-machine/controller.ts";
import { startVolumeController } from "./controllers/volume/controller.ts";
import { startOrphanCollector } from "./orphans.ts";
import { fenceOutside, type Outside } from "./outside.ts";

const LEASE = keyFor("hearth-manager", SYSTEM_NAMESPACE);

/**
 * Runs the fleet's controllers whenever this process leads, until `runtime.signal` aborts. Each term begins with fresh
 * caches. `onLeading` is called once every object has been reconciled in that term.
 */
export function startManager(
  runtime: Runtime,
  identity: string,
  outside: Outside,
  onLeading?: (context: ManagerContext) => void,
): void {
  async function lead(term: Runtime): Promise<void> {
    const context = createManagerContext(term);
    await context.synced();
    if (term.signal.aborted) return;
    const controllers = startControllers(context, outside);
    void Promise.all(controllers.map(({ caughtUp }) => caughtUp)).then(() => {
      if (!term.signal.aborted) onLeading?.(context);
    });
  }
  void runElection(runtime, LEASE, identity, (term) => onReachableShards(term, lead));
}

function startControllers(context: ManagerContext, outside: Outside): RunningController[] {
  const controllers = [
    startHostMonitor,
    startImageController,
    startCredentialController,
    startNetworkController,
    startSharedFolderController,
    startVolumeController,
    startVMController,
    startSnapshotController,
    startPoolController,
    startCatalogController,
  ].map((start) => start(context));
  controllers.push(
    startBackupScheduleController(context, outside),
    startOfferController(context),
    startRentalController(context),
    startClusters(context, fenceOutside(outside, context.fence)),
  );
  startSnapshotSchedules(context);
  startAbandonedRestoreSweep(context);
  startOrphanCollector(context);
  startDeadHostSweep(context);
  return controllers;
}
