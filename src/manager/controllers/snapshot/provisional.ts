import { GROUP } from "../../../api/meta.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";

/**
 * An annotation on a new Snapshot's Disk, until the Snapshot is Ready. A create can carry no precondition, so one from a
 * paused manager may land after the Snapshot has gone. Such a Disk holds nothing that anyone was promised.
 */
export const PROVISIONAL = `${GROUP}/provisional`;

export function isProvisional(disk: Disk): boolean {
  return disk.metadata.annotations?.[PROVISIONAL] !== undefined;
}
