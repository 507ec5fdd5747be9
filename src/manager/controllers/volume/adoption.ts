import { GROUP } from "../../../api/meta.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";

/** An annotation on a Disk that the Volume controller has observed Ready. Such a Disk may hold data. */
export const ADOPTED = `${GROUP}/adopted`;

export function isAdopted(disk: Disk): boolean {
  return disk.metadata.annotations?.[ADOPTED] !== undefined;
}
