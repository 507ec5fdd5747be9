import type { Disk } from "../../api/disk.ts";
import { keyFor } from "../../api/meta.ts";
import { FINALIZERS } from "../../api/names.ts";
import { type RunningController, startController } from "../../kube/controller.ts";
import type { AgentContext } from "../context.ts";
import { observeHold } from "../host/hold.ts";
import { holderOf } from "../microvm/runs.ts";
import { diskID } from "../names.ts";
import { type DiskAction, decideDisk, type SeenDisk } from "./decide.ts";

export function startDiskController(context: AgentContext): RunningController {
  const { diskStore, runs, disks } = context;

  async function observe(disk: Disk): Promise<SeenDisk> {
    const record = await diskStore.read(diskID(disk));
    const holder = holderOf(await runs.plans(), disk.metadata.name)?.microVM;
    return { disk, record, holder, hold: await observeHold(context) };
  }

  async function act(action: DiskAction, disk: Disk, signal: AbortSignal): Promise<void> {
    const [id, { name }, { volume, image }] = [diskID(disk), disk.metadata, disk.spec];
    if (action === "remove") await diskStore.remove(id);
    else if (image) await diskStore.importImage(id, name, image, signal);
    else if (volume)
      await (action === "grow" ? diskStore.grow(id, volume.sizeBytes) : diskStore.createVolume(id, name, volume));
  }

  const controller = startController(context, {
    cache: disks,
    finalizer: FINALIZERS.disk,
    concurrency: Number.POSITIVE_INFINITY,
    observe,
    decide: decideDisk,
    act,
  });
  runs.onRemoved((plan) => {
    for (const name of plan.disks) controller.wake(keyFor(name, context.namespace));
  });
  return controller;
}
