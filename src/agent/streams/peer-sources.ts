// What this host serves to other hosts. Beyond an image, each needs an object here that names the caller.

import { join } from "node:path";
import { diskID, runID } from "../../api/host-names.ts";
import { isDeleting, isReady, keyFor } from "../../api/meta.ts";
import { FOLDER_PARTS, MEMORY_FILE, MOVING_FILES, STATE_FILE } from "../../image/disk-record.ts";
import { removeHub } from "../../network/hub.ts";
import type { PeerRoute } from "../../protocol/peers.ts";
import { sparseStream } from "../../protocol/sparse-stream.ts";
import { exists } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import type { AgentContext } from "../context.ts";
import { packData } from "../controllers/disk/folder-move.ts";
import { holderOf } from "../controllers/disk/holder.ts";
import { StreamError } from "./authorize.ts";
import type { Source } from "./source.ts";

export async function openPeerSource(
  context: AgentContext,
  home: Home,
  route: PeerRoute,
  caller: string,
  signal: AbortSignal,
): Promise<Source> {
  const here = `host "${context.hostName}"`;
  if (route.what === "images") {
    const path = join(home.images, route.name);
    if (!(await exists(path))) throw new StreamError(404, `${here} no longer has the image`);
    return { outputs: [sparseStream(path)] };
  }
  if (route.what === "runs") {
    const microVM = context.microVMs.list().find(({ metadata }) => metadata.uid === route.name);
    if (microVM?.spec.incoming?.from !== caller || microVM.spec.incoming.resume || isDeleting(microVM)) {
      throw new StreamError(403, `${here} awaits no such guest from host "${caller}"`);
    }
    const channel = await context.runs.accept(runID(microVM), route.part);
    return { outputs: [channel], input: channel };
  }
  const disk = context.disks.get(keyFor(route.name, context.namespace));
  if (disk?.spec.snapshot?.readableBy?.includes(caller) && [MEMORY_FILE, STATE_FILE].includes(route.part)) {
    const path = join(home.disks, diskID(disk), route.part);
    if (!(await exists(path))) throw new StreamError(404, `the snapshot's data is missing from ${here}`);
    return { outputs: [sparseStream(path)] };
  }
  if (disk?.spec.folder?.readableBy === caller && route.part === FOLDER_PARTS.data) {
    const isInUse = isReady(disk) || context.processes.list().some(({ spec }) => spec.sandbox?.disk === route.name);
    if (isInUse) throw new StreamError(409, `a control plane on ${here} still uses the data`);
    const record = await context.diskStore.read(diskID(disk));
    if (!record?.user) throw new StreamError(404, `the control plane's data is missing from ${here}`);
    // The other host is about to take its address on the Network.
    await removeHub(home, diskID(disk));
    return { outputs: [packData({ folder: join(home.disks, diskID(disk)), record }, signal)] };
  }
  if (disk?.spec.volume?.readableBy !== caller || !MOVING_FILES.includes(route.part)) {
    throw new StreamError(403, `${here} has no such disk for host "${caller}"`);
  }
  const copying = { disk: route.name };
  context.exports.add(copying);
  if (signal.aborted) context.exports.delete(copying);
  signal.addEventListener("abort", () => context.exports.delete(copying));
  if (await holderOf(context, route.name)) throw new StreamError(409, `a guest on ${here} still has the disk open`);
  if (!(await context.diskStore.read(diskID(disk))))
    throw new StreamError(404, `the disk's data is missing from ${here}`);
  return { outputs: [sparseStream(join(home.disks, diskID(disk), route.part))] };
}
