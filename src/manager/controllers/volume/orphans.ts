import { Disks, Volumes } from "../../../api/kinds.ts";
import { GROUP, isDeleting, keyOf } from "../../../api/meta.ts";
import { parentOf } from "../../../api/names.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";
import { startPeriodic, sweepEach } from "../../../kube/runtime/periodic.ts";
import type { ManagerContext } from "../../context.ts";

/** On a Disk: its Volume has seen it Ready, so it may hold data. */
export const ADOPTED = `${GROUP}/adopted`;

export function isAdopted(disk: Disk): boolean {
  return disk.metadata.annotations?.[ADOPTED] !== undefined;
}

/**
 * A create can carry no precondition, so one from a paused manager may land after its Volume has gone.
 * This removes such Disks, which are unused. One that may hold data is left for a person.
 */
export function startOrphanDiskSweep(context: ManagerContext): void {
  const { api, disks, volumes } = context;
  const disksThatAre = disks.index((disk) => [
    disk.spec.volume?.existing === false && !isAdopted(disk) && !isDeleting(disk) ? "unused" : undefined,
  ]);

  async function removeIfOrphan(disk: Disk): Promise<void> {
    const parent = parentOf(disk);
    if (!parent || volumes.get(parent.key)?.metadata.uid === parent.uid) return;
    if ((await api.get(Volumes, parent.key))?.metadata.uid === parent.uid) return;
    const live = await api.get(Disks, keyOf(disk));
    if (live && !isAdopted(live)) await api.delete(Disks, disk);
  }

  startPeriodic(context, { name: "stray disk sweep", firstMs: 0, everyMs: 10_000 }, () =>
    sweepEach(disksThatAre("unused"), removeIfOrphan),
  );
}
