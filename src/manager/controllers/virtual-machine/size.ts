// The size of a machine whose CPUs or memory can change while it runs.
import type { Blocker } from "../../../api/blocker.ts";
import type { Vmm } from "../../../api/v1alpha1/guest.ts";
import type { MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { wholeMebibytes } from "../../../system/quantity.ts";
import { CAPABILITIES } from "../../../vmm/capabilities.ts";

/** Linux keeps records of the whole machine's memory, which take a 64th of it, within what the balloon leaves. */
export const MOST_MEMORY_RATIO = 16;

/** A maximum that the VM has outgrown gives way. */
export function maximumOf(
  { spec }: VirtualMachine,
  vmm: Vmm,
  memoryBytes: number,
): Pick<MicroVMSpec, "maxCpus" | "maxMemoryBytes"> {
  if (!CAPABILITIES[vmm].hotplug) return {};
  const { cpus, maxCpus, maxMemory } = spec;
  return {
    maxCpus: maxCpus && Math.max(maxCpus, cpus),
    maxMemoryBytes: maxMemory ? Math.max(wholeMebibytes(maxMemory), memoryBytes) : undefined,
  };
}

export function maximumBlocker({ spec }: VirtualMachine, memoryBytes: number): Blocker | undefined {
  if (!spec.maxMemory || wholeMebibytes(spec.maxMemory) <= MOST_MEMORY_RATIO * memoryBytes) return undefined;
  const message = `spec.maxMemory may be ${MOST_MEMORY_RATIO} times its memory at most; lower that, or raise spec.memory`;
  return { reason: "MemoryTooSmall", message };
}
