// What a VirtualMachine's spec comes to, once the image's defaults are applied.
import type { ImageContent } from "../../api/image-content.ts";
import { shortID } from "../../api/names.ts";
import { GIB, MIB, wholeMebibytes } from "../../api/quantity.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";

const START_FIELDS = ["cpus", "memory", "disk", "accelerator", "egress", "ports", "hostName", "hostSelector"] as const;

export function memoryBytesOf({ spec }: VirtualMachine, image: ImageContent): number {
  return wholeMebibytes(spec.memory ?? image.recommendedMemory);
}

export function rootBytesOf({ spec }: VirtualMachine, image: ImageContent): number {
  return spec.disk ? wholeMebibytes(spec.disk) : Math.max(GIB, Math.ceil(image.sizeBytes / MIB) * MIB);
}

/** A digest of each field that is set and takes effect only at a start. */
export function startSettings({ spec }: VirtualMachine): Record<string, string> {
  const set = START_FIELDS.filter((field) => spec[field] !== undefined);
  return Object.fromEntries(set.map((field) => [field, shortID(JSON.stringify(spec[field]), 8)]));
}

export function changedSince(vm: VirtualMachine, settings: Record<string, string>): string[] {
  const now = startSettings(vm);
  return START_FIELDS.filter((field) => now[field] !== settings[field]);
}
