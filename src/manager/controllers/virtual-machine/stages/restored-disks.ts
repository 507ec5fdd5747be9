// A VM that is made again from a backup gets its disks first, whether or not it should or can run. Then the Snapshot
// that brought them is deleted.

import { isReady } from "../../../../api/meta.ts";
import type { UsableSnapshot } from "../../snapshot/usable.ts";
import type { VMDecision } from "../decision.ts";
import { diskActions } from "../disks.ts";
import type { ObservedVM } from "../observe.ts";
import { baseStatus, notReady, type StatusInput } from "../status.ts";
import { stuckVolume, type VolumesInput } from "../volumes.ts";

type Input = StatusInput & VolumesInput & Pick<ObservedVM, "defaultVmm">;

export function decideRestoredDisks(input: Input, origin: UsableSnapshot): VMDecision {
  const { vm, root, volumes } = input;
  const vmm = vm.status?.vmm ?? vm.spec.vmm ?? input.defaultVmm;
  const status = { ...baseStatus(input), vmm };
  const preparing = notReady(status, "Pending", "Preparing", "restoring its disks");
  const actions = diskActions(input, origin.content, vmm, origin.hostName);
  if (!root || actions.length > 0) return { status: preparing, actions };

  const copies = volumes.filter(({ metadata }) => status.ownVolumes?.some(({ name }) => name === metadata.name));
  const stuck = stuckVolume({ ...input, volumes: copies });
  if (stuck) return { status: notReady(status, "Pending", stuck.reason, stuck.message) };
  if (![root, ...copies].every(isReady)) return { status: preparing };
  // The Snapshot's deletion waits for status.forked, so a crash between these two steps leaves nothing behind.
  if (!origin.deleting) return { status: preparing, actions: [{ do: "deleteSnapshot", name: origin.name }] };
  return { status: { ...preparing, forked: true } };
}
