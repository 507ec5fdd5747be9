// What a rollback needs to know, beyond what every decision for a VM does.

import { attachedVolumes } from "../../../../api/attached-volumes.ts";
import type { Blocker } from "../../../../api/blocker.ts";
import { Snapshots } from "../../../../api/kinds.ts";
import { beside, isDeleting, keyFor } from "../../../../api/meta.ts";
import { diskName, hostNamespace } from "../../../../api/names.ts";
import { openRollbackRequest, rollbackUnderWay } from "../../../../api/rollback.ts";
import type { Disk } from "../../../../api/v1alpha1/disk.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { getConfirmed } from "../../../../kube/runtime/store.ts";
import { isBlocker } from "../../../blocker.ts";
import type { ManagerContext } from "../../../context.ts";
import { type UsableSnapshot, usableSnapshot } from "../../snapshot/usable.ts";

export interface ObservedRollback {
  /** What the spec asks for, if that has yet to be taken up. */
  request?: NonNullable<VirtualMachine["spec"]["rollback"]>;
  /** The Snapshot of the rollback that is under way. */
  snapshot?: UsableSnapshot | Blocker;
  /** The Volumes that the VM has now, whatever the Snapshot holds. */
  attached: Volume[];
  diskOf(volume: Volume): Disk | undefined;
}

export async function observeRollback(
  context: ManagerContext,
  vm: VirtualMachine,
): Promise<ObservedRollback | undefined> {
  const { api, disks, volumes } = context;
  const request = openRollbackRequest(vm);
  const underWay = rollbackUnderWay(vm);
  if (!request && !underWay) return undefined;
  let snapshot = underWay && (await usableSnapshot(context, underWay.snapshot, vm));
  // The status that holds the Snapshot is stored by now. So if its deletion has not begun, it will wait for this VM.
  if (underWay?.phase === "Checking" && snapshot && !isBlocker(snapshot)) {
    const live = await api.get(Snapshots, beside(vm, underWay.snapshot));
    snapshot = { ...snapshot, deleting: !live || isDeleting(live) || diskName(live) !== snapshot.disk };
  }
  const attached = await Promise.all(attachedVolumes(vm).map((name) => getConfirmed(api, volumes, beside(vm, name))));
  return {
    request,
    snapshot,
    attached: attached.filter((volume) => volume !== undefined),
    diskOf: (volume) =>
      volume.status?.hostName ? disks.get(keyFor(diskName(volume), hostNamespace(volume.status.hostName))) : undefined,
  };
}
