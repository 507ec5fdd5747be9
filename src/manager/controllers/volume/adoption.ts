import { GROUP } from "../../../api/meta.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";

/** On a Disk: its Volume has seen it Ready, so it may hold data. */
export const ADOPTED = `${GROUP}/adopted`;

export function isAdopted(disk: Disk): boolean {
  return disk.metadata.annotations?.[ADOPTED] !== undefined;
}
