// Which data Volumes a VM has, and what its guest calls them.

import { VirtualMachines } from "./kinds.ts";
import { controllerOf } from "./meta.ts";
import { rollbackUnderWay } from "./rollback.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";
import type { Volume } from "./v1alpha1/volume.ts";

/** A fork's own copies come first. A Volume in the spec takes the place of the copy that has its name. */
export function attachedVolumes({ spec, status }: VirtualMachine): string[] {
  const named = spec.volumes ?? [];
  const copies = (status?.ownVolumes ?? []).flatMap(({ name, copyOf }) => (named.includes(copyOf) ? [] : name));
  return [...new Set([...copies, ...named])];
}

/** Also those that it needs only to finish a rollback, or to go on from its Snapshot. */
export function neededVolumes(vm: VirtualMachine): string[] {
  const own = (vm.status?.ownVolumes ?? []).map(({ name }) => name);
  return [...new Set([...attachedVolumes(vm), ...own, ...(rollbackUnderWay(vm)?.volumes ?? [])])];
}

/** A fork's copy goes by the name of the Volume that it is a copy of, so that the guest finds it where it was. */
export function aliasOf(volume: Volume): string | undefined {
  return controllerOf(volume, VirtualMachines) && volume.spec.snapshotVolume;
}

export function nameInGuest(volume: Volume): string {
  return aliasOf(volume) ?? volume.metadata.name;
}
