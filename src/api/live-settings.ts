// The settings that change while a guest runs. The manager and the agent compare them by a digest.
import { shortID } from "./names.ts";
import type { MicroVM, MicroVMSpec, RunDisk } from "./v1alpha1/microvm.ts";

export type EgressPolicy = Pick<MicroVMSpec, "egress" | "allow">;

export function policyDigest({ egress, allow = [] }: EgressPolicy): string {
  return shortID(JSON.stringify([egress, allow.map(({ to, ports }) => [to, ports])]));
}

/**
 * The parts of a MicroVM's spec that its host applies one by one, so that a failure of one holds up no other. "size" is
 * what the VMM may take of its host, and "guest" is what only the guest's agent has to do.
 */
export const LIVE_PARTS = ["ports", "size", "disks", "guest"] as const;
export type LivePart = (typeof LIVE_PARTS)[number];

export function partDigest(part: LivePart, spec: MicroVMSpec): string {
  return shortID(JSON.stringify(contentsOf(part, spec)));
}

function contentsOf(part: LivePart, spec: MicroVMSpec): unknown[] {
  const { ports = [], cpus, memoryBytes, disks, keys, user, mounts = [] } = spec;
  switch (part) {
    case "ports":
      return ports.map(({ guest, host, address, protocol }) => [guest, host, address, protocol]);
    case "size":
      return [cpus, memoryBytes];
    case "disks":
      return [disks[0]?.sizeBytes, dataDisks(disks).map(({ name, slot, sizeBytes }) => [name, slot, sizeBytes])];
    case "guest":
      return [
        cpus,
        keys,
        user?.name,
        user?.uid,
        mounts.map(({ path, volume, readOnly, uid }) => [path, volume, readOnly, uid]),
      ];
  }
}

/** The parts that a run can change, and whose spec is not in force yet. */
export function outdatedParts(spec: MicroVMSpec, applied: Record<string, string> = {}): LivePart[] {
  return LIVE_PARTS.filter((part) => part in applied && applied[part] !== partDigest(part, spec));
}

/** While this holds, the spec does not describe the machine, so its guest can't be saved for another run or sent to one. */
export function isChangingHardware({ spec, status }: MicroVM): boolean {
  return outdatedParts(spec, status?.applied).some((part) => part === "size" || part === "disks");
}

export type DataDisk = RunDisk & { slot: number };

export function dataDisks(disks: RunDisk[]): DataDisk[] {
  return disks.slice(1).map((disk, index) => ({ ...disk, slot: disk.slot ?? index }));
}

export function virtioSlotsOf({ virtioSlots, disks }: Pick<MicroVMSpec, "virtioSlots" | "disks">): number {
  return virtioSlots ?? disks.length - 1;
}
