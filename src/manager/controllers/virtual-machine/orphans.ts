import { MicroVMs, VirtualMachines } from "../../../api/kinds.ts";
import { isDeleting } from "../../../api/meta.ts";
import { parentOf } from "../../../api/names.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import { startPeriodic, sweepEach } from "../../../kube/runtime/periodic.ts";
import type { ManagerContext } from "../../context.ts";
import { byParentUID } from "../../indexes.ts";

/** Ends runs whose VirtualMachine was removed by force. No owner reference can do it across namespaces. */
export function startOrphanRunSweep(context: ManagerContext): void {
  const { api, microVMs, vms } = context;
  const runsOf = microVMs.index(byParentUID);
  /** The UIDs of the VMs that may be gone and still have runs. */
  const suspects = new Set<string>();
  microVMs.track((_before, microVM) => {
    const uid = microVM && parentOf(microVM)?.uid;
    if (uid && !vms.withUID(uid)) suspects.add(uid);
  });
  vms.track((before, after) => {
    if (before && before.metadata.uid !== after?.metadata.uid) suspects.add(before.metadata.uid);
  });

  async function endIfOrphan(microVM: MicroVM): Promise<void> {
    const parent = parentOf(microVM);
    if (!parent || isDeleting(microVM)) return;
    if ((await api.get(VirtualMachines, parent.key))?.metadata.uid !== parent.uid) await api.delete(MicroVMs, microVM);
  }

  startPeriodic(context, { name: "stray run sweep", firstMs: 0, everyMs: 10_000 }, async () => {
    for (const uid of suspects) if (vms.withUID(uid) || runsOf.count(uid) === 0) suspects.delete(uid);
    await sweepEach([...suspects].flatMap(runsOf), endIfOrphan);
  });
}
