// The Snapshot that a fork starts from, and the hardware and Volumes that follow from it.

import { attachedVolumes } from "../../../api/attached-volumes.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { foldersOf } from "../../../api/mounts.ts";
import { childName } from "../../../api/names.ts";
import type { VirtualMachine, VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { formatBytes } from "../../../system/quantity.ts";
import { isBlocker } from "../../blocker.ts";
import type { UsableSnapshot } from "../snapshot/usable.ts";

/**
 * The Snapshot that the VM's next run starts from. There is none if the root has other content or has moved to another host.
 */
export function originOf(
  snapshot: UsableSnapshot | Blocker | undefined,
  root: Volume | undefined,
  { spec }: VirtualMachine,
): UsableSnapshot | undefined {
  if (!snapshot || isBlocker(snapshot)) return undefined;
  const { image, hostName = snapshot.hostName } = root?.status ?? {};
  const hasItsContent = (image ?? snapshot.content).sha256 === snapshot.content.sha256;
  if (!hasItsContent || (hostName !== snapshot.hostName && hostName !== root?.spec.hostName)) return undefined;
  // A saved guest has no devices for shared folders.
  const mustBoot = snapshot.machine?.onlyForRollback || foldersOf(spec).length > 0;
  return mustBoot ? { ...snapshot, machine: undefined } : snapshot;
}

/** A fork's copies of its Snapshot's Volumes, which are recorded before they are made. */
export function ownVolumesOf(
  vm: VirtualMachine,
  origin: UsableSnapshot | undefined,
): VirtualMachineStatus["ownVolumes"] {
  if (vm.status?.ownVolumes || vm.status?.rootVolume || !origin?.volumes.length) return vm.status?.ownVolumes;
  const copies = origin.volumes.map(({ name }, index) => ({
    name: childName(vm, `volume-${index + 1}`),
    copyOf: name,
  }));
  // A saved guest needs them all. Otherwise none is made of a Volume whose name is in the spec.
  return origin.machine ? copies : copies.filter(({ copyOf }) => !vm.spec.volumes?.includes(copyOf));
}

/**
 * The VM with all of its Volumes in spec.volumes. A saved guest gets the hardware, Volumes, user and mounts that it
 * had. Where the spec differs, that is changed once it runs, or shows as RestartRequired.
 */
export function asItRuns(declared: VirtualMachine, origin: UsableSnapshot | undefined): VirtualMachine {
  const ownVolumes = ownVolumesOf(declared, origin);
  const vm = ownVolumes ? { ...declared, status: { ...declared.status, ownVolumes } } : declared;
  const { rollback } = vm.status ?? {};
  if (rollback?.phase === "Restoring") return { ...vm, spec: { ...vm.spec, volumes: rollback.volumes } };
  if (!origin?.machine) return ownVolumes ? { ...vm, spec: { ...vm.spec, volumes: attachedVolumes(vm) } } : vm;
  const { cpus, memoryBytes, maxCpus, maxMemoryBytes, display, user, mounts } = origin.machine;
  const maxMemory = maxMemoryBytes ? formatBytes(maxMemoryBytes) : undefined;
  const volumes = rollback?.phase === "Resuming" ? rollback.volumes : ownVolumes?.map(({ name }) => name);
  const hardware = { cpus, memory: formatBytes(memoryBytes), maxCpus, maxMemory, display };
  return { ...vm, spec: { ...vm.spec, ...hardware, volumes, user, mounts } };
}

/** The copies that a fork is to have attached, and that do not exist yet. */
export function unmadeVolumes({
  vm,
  origin,
  volumes,
}: {
  vm: VirtualMachine;
  origin?: UsableSnapshot;
  volumes: Volume[];
}): UnmadeVolume[] {
  if (vm.status?.forked) return [];
  return (vm.status?.ownVolumes ?? []).flatMap(({ name, copyOf }) => {
    const saved = origin?.volumes.find((volume) => volume.name === copyOf);
    const isUnmade = vm.spec.volumes?.includes(name) && !volumes.some(({ metadata }) => metadata.name === name);
    return saved && isUnmade ? { name, copyOf, sizeBytes: saved.content.sizeBytes } : [];
  });
}

export interface UnmadeVolume {
  name: string;
  copyOf: string;
  sizeBytes: number;
}
