import { VirtualMachines } from "./kinds.ts";
import { controllerOf } from "./meta.ts";
import { ANNOTATIONS } from "./names.ts";
import type { Volume } from "./v1alpha1/volume.ts";

/** The spec.hostName of a Volume that hearth made, for a VM or for a tenant's claim, says only where it was first made. */
export function isPinned(volume: Volume): boolean {
  const { spec, metadata } = volume;
  const isOfVM = controllerOf(volume, VirtualMachines) !== undefined;
  return spec.hostName !== undefined && !isOfVM && !metadata.annotations?.[ANNOTATIONS.persistentVolume];
}
