// What a VirtualMachine's spec comes to, once the image's defaults are applied.

import { foldersOf } from "../../../api/mounts.ts";
import { shortID } from "../../../api/names.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { Run, VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { GIB, wholeMebibytes } from "../../../system/quantity.ts";
import { isBlocker } from "../../blocker.ts";
import { policyIn } from "../network/usable.ts";
import { volumeMountsOf } from "./mounts.ts";
import type { ObservedVM } from "./observe.ts";

export type SettingsInput = Pick<ObservedVM, "vm" | "image" | "keys" | "root" | "volumes" | "connectivity" | "shares">;

export function memoryBytesOf({ spec }: VirtualMachine, image: ImageContent): number {
  return wholeMebibytes(spec.memory ?? image.recommendedMemory);
}

export function rootBytesOf({ vm: { spec }, root }: Pick<ObservedVM, "vm" | "root">, image: ImageContent): number {
  const fresh = image.recommendedDiskBytes ?? Math.ceil(image.sizeBytes / GIB + 0.5) * GIB;
  const usual = spec.fromSnapshot ? image.sizeBytes : fresh;
  const present = root?.status?.sizeBytes;
  return spec.disk ? Math.max(wholeMebibytes(spec.disk), present ?? 0) : (present ?? usual);
}

/** A digest of each thing that is set and that a start takes. A run may be able to follow some of them later. */
export function startSettings(observed: SettingsInput): Record<string, string> {
  const { vm, image, keys, root, volumes, connectivity, shares } = observed;
  const [memory, disk] = isBlocker(image) ? [] : [memoryBytesOf(vm, image), rootBytesOf(observed, image)];
  const { cpus, accelerator, ports, hostName, hostSelector, display, entrypoint, maxCpus, maxMemory, user } = vm.spec;
  const sizeOf = (name: string): string | undefined =>
    volumes.find(({ metadata }) => metadata.name === name)?.spec.size;
  const { egress, allow } = policyIn(connectivity);
  const endpoints = [root, ...volumes].flatMap((volume) => volume?.status?.longhorn?.endpoint ?? []);
  const settings = Object.entries({
    cpus,
    memory,
    maxCpus,
    maxMemory: maxMemory && wholeMebibytes(maxMemory),
    user,
    mounts: volumeMountsOf(vm),
    "shared folders": foldersOf(vm.spec).length > 0 ? shares : undefined,
    disk,
    accelerator,
    egress,
    allow,
    ports,
    hostName,
    hostSelector,
    entrypoint,
    "storage endpoints": endpoints.length > 0 ? endpoints : undefined,
    display: display || undefined,
    // A stop uses a new value at once, but the guest and `hearth down` keep the value that the run began with.
    stopGraceSeconds: vm.spec.stopGraceSeconds,
    credentials: vm.spec.credentials?.length ? keys : undefined,
    volumes: vm.spec.volumes?.length ? vm.spec.volumes.map((name) => [name, sizeOf(name)]) : undefined,
  }).filter(([, value]) => value !== undefined);
  return Object.fromEntries(settings.map(([field, value]) => [field, shortID(JSON.stringify(value), 8)]));
}

export function changedSince(observed: SettingsInput, settings: Record<string, string>): string[] {
  const now = startSettings(observed);
  return Object.keys({ ...settings, ...now })
    .filter((field) => now[field] !== settings[field])
    .sort();
}

/** A run's settings, with these fields as the VM has them now. */
export function withSettings(settings: Run["settings"], observed: SettingsInput, fields: string[]): Run["settings"] {
  const wanted = Object.entries(startSettings(observed)).filter(([field]) => fields.includes(field));
  const others = Object.entries(settings).filter(([field]) => !fields.includes(field));
  return Object.fromEntries([...others, ...wanted]);
}
