// Who is using a Disk.

import { diskID, vmmUnit } from "../../../api/host-names.ts";
import { Disks } from "../../../api/kinds.ts";
import { isDeleting, keyFor } from "../../../api/meta.ts";
import { ImageRefused } from "../../../image/job.ts";
import type { RunPlan } from "../../../vmm/run-plan.ts";
import type { AgentContext } from "../../context.ts";
import { observeUnit } from "../host-process/observed.ts";
import { sourcesOf } from "./snapshot.ts";
import { awaitsRollback } from "./volume.ts";

/** The name of the MicroVM whose run `planHolding` finds. */
export async function holderOf(context: AgentContext, disk: string, except?: string): Promise<string | undefined> {
  return (await planHolding(context, disk, except))?.microVM;
}

/** The run, other than `except`, whose VMM has a Disk open or is about to. One that has ended never will again, unless its guest is saved. */
export async function planHolding(context: AgentContext, disk: string, except?: string): Promise<RunPlan | undefined> {
  for (const plan of await context.runs.plans()) {
    if (plan.id === except || !plan.disks.includes(disk)) continue;
    const unit = await observeUnit(context.supervisor, vmmUnit(context.unitPrefix, plan.id));
    if (unit.state !== "ended" || (await context.runs.saved(plan.id))) return plan;
  }
  return undefined;
}

/** Whether an image, a snapshot or an export is being made of a Disk. */
export function isBeingCopied({ disks, exports }: AgentContext, name: string): boolean {
  return (
    [...exports].some(({ disk }) => disk === name) ||
    disks.list().some((copy) => {
      const over = isDeleting(copy) || copy.status?.phase === "Ready" || copy.status?.phase === "Failed";
      const { image, snapshot } = copy.spec;
      const sources = snapshot && !snapshot.copyOf ? sourcesOf(snapshot) : [image?.fromDisk];
      return sources.includes(name) && !over;
    })
  );
}

/** Whether a Disk's data is about to be replaced, or is half replaced, so that it can't be copied. */
export async function isBeingRolledBack({ disks, diskStore, namespace }: AgentContext, name: string): Promise<boolean> {
  const disk = disks.get(keyFor(name, namespace));
  return disk?.spec.volume?.rollback !== undefined && awaitsRollback(disk, await diskStore.read(diskID(name)));
}

/**
 * No lock spans hosts, and the manager does not wait for a host that it can't reach. So after copying a disk on shared
 * storage, a host makes sure that no other has been given it meanwhile.
 */
export async function refuseIfHandedOver({ api, diskStore, namespace }: AgentContext, names: string[]): Promise<void> {
  for (const name of names) {
    if (!(await diskStore.read(diskID(name)))?.endpoint) continue;
    const live = await api.get(Disks, keyFor(name, namespace));
    if (!live || isDeleting(live))
      throw new ImageRefused("its VM was deleted, or went to another host, while it was being copied");
  }
}
