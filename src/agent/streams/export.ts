import { join } from "node:path";
import { diskID } from "../../api/host-names.ts";
import type { Disk } from "../../api/v1alpha1/disk.ts";
import { ImageRefused } from "../../image/job.ts";
import { namelessFile, pathOf } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import type { AgentContext } from "../context.ts";
import { flatten } from "../controllers/disk/flatten.ts";
import { holderOf, isBeingRolledBack, refuseIfHandedOver } from "../controllers/disk/holder.ts";
import { StreamError } from "./authorize.ts";
import type { Source } from "./source.ts";

/** qcow2 can't be written as a stream, so the host needs free space for a copy until the caller has it. */
export async function exportDisk(
  context: AgentContext,
  home: Home,
  disk: Disk,
  vm: string,
  signal: AbortSignal,
): Promise<Source> {
  const copying = { disk: disk.metadata.name };
  const copy = await namelessFile(home.root);
  context.exports.add(copying);
  try {
    const record = await context.diskStore.read(diskID(disk));
    if (!record) throw new StreamError(404, `VM "${vm}" has no root disk yet`);
    if (await isBeingRolledBack(context, copying.disk)) throw new StreamError(409, `VM "${vm}" is being rolled back`);
    if (await holderOf(context, copying.disk)) {
      throw new StreamError(
        409,
        `VM "${vm}" is running or paused, so a copy would be torn; run "hearth stop ${vm}" first`,
      );
    }
    await flatten(join(home.disks, diskID(disk)), record, pathOf(copy), signal);
    await refuseIfHandedOver(context, [copying.disk]);
    const { size: bytes } = await copy.stat();
    return { bytes, outputs: [copy.createReadStream({ start: 0, highWaterMark: 1 << 20 })] };
  } catch (error) {
    await copy.close();
    throw error instanceof ImageRefused ? new StreamError(409, error.message) : error;
  } finally {
    context.exports.delete(copying);
  }
}
