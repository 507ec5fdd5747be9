import { keyFor } from "../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../api/names.ts";
import { runElection } from "../kube/leader.ts";
import type { Runtime } from "../kube/runtime.ts";
import { startClusters } from "./cluster/start.ts";
import { createManagerContext, type ManagerContext } from "./context.ts";
import { startCredentialController } from "./credential/controller.ts";
import { startDeadHostSweep } from "./host/dead-hosts.ts";
import { startHostMonitor } from "./host/monitor.ts";
import { startImageController } from "./image/controller.ts";
import { startMachineController } from "./machine/controller.ts";
import { startStrayRunSweep } from "./machine/stray-runs.ts";
import { startOfferController } from "./market/offer.ts";
import { startRentalController } from "./market/rental/controller.ts";
import { startNetworkController } from "./network/controller.ts";
import { fenceOutside, type Outside } from "./outside.ts";
import { startSnapshotController } from "./snapshot/controller.ts";
import { startVolumeController } from "./volume/controller.ts";
import { startStrayDiskSweep } from "./volume/stray-disks.ts";

const LEASE = keyFor("hearth-manager", SYSTEM_NAMESPACE);

/**
 * Runs the fleet's controllers whenever this process leads, until `runtime.signal` aborts. Each term
 * begins with fresh caches. `onLeading` is called once every object has had a turn in it.
 */
export function startManager(
  runtime: Runtime,
  identity: string,
  outside: Outside,
  onLeading?: (context: ManagerContext) => void,
): void {
  void runElection(runtime, LEASE, identity, async (term) => {
    const context = createManagerContext(term);
    await context.synced();
    const controllers = [
      startHostMonitor,
      startImageController,
      startCredentialController,
      startNetworkController,
      startVolumeController,
      startMachineController,
      startSnapshotController,
    ].map((start) => start(context));
    controllers.push(
      startOfferController(context),
      startRentalController(context),
      startClusters(context, fenceOutside(outside, context.fence)),
    );
    startStrayRunSweep(context);
    startStrayDiskSweep(context);
    startDeadHostSweep(context);
    await Promise.all(controllers.map((controller) => controller.caughtUp));
    if (!term.signal.aborted) onLeading?.(context);
  });
}
