import { ANNOTATIONS } from "./names.ts";
import type { Volume } from "./v1alpha1/volume.ts";

/** The spec.hostName of a Volume that hearth made, for a VM or for a tenant's claim, says only where it was first made. */
export function isPinned({ spec, metadata }: Volume): boolean {
  const isOfVM = metadata.ownerReferences?.some(({ controller, kind }) => controller && kind === "VirtualMachine");
  return spec.hostName !== undefined && !isOfVM && !metadata.annotations?.[ANNOTATIONS.persistentVolume];
}
