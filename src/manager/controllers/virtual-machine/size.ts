// The bounds on a VM's size.
import type { Blocker } from "../../../api/blocker.ts";
import type { Vmm } from "../../../api/v1alpha1/guest.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { formatBytes, MIB, wholeMebibytes } from "../../../system/quantity.ts";
import { CAPABILITIES } from "../../../vmm/capabilities.ts";
import { sourceName } from "../snapshot/usable.ts";
import type { ObservedVM } from "./observe.ts";
import { memoryBytesOf, rootBytesOf } from "./settings.ts";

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

/** With less memory, the boot kit's kernel panics while it unpacks the initramfs. */
const KIT_LEAST_MIB = { plain: 80, screen: 96 };

export function tooSmall(observed: Pick<ObservedVM, "vm" | "root">, image: ImageContent): Blocker | undefined {
  const { vm } = observed;
  const leastBytes = KIT_LEAST_MIB[vm.spec.display ? "screen" : "plain"] * MIB;
  if (image.boot === "kit" && memoryBytesOf(vm, image) < leastBytes) {
    const message = `the boot kit needs at least ${formatBytes(leastBytes)} of memory; raise spec.memory`;
    return { reason: "MemoryTooSmall", message };
  }
  if (rootBytesOf(observed, image) >= image.sizeBytes) return undefined;
  const needed = formatBytes(image.sizeBytes);
  const message = `${sourceName(vm.spec.image, vm.spec.fromSnapshot)} needs a disk of at least ${needed}, but spec.disk is ${vm.spec.disk}`;
  return { reason: "DiskTooSmall", message };
}
