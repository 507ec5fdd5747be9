// Makes a folder that holds some Disks as they were at one instant, with the paths that they have in a backup.

import { copyFile, link, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { diskID } from "../../api/host-names.ts";
import { chainName, layersOf } from "../../image/backing-chain.ts";
import {
  BASE_FILE,
  BEGUN_FILE,
  CONSOLE_FILE,
  capturedFile,
  DATA_FILE,
  type DiskRecord,
  type ImageFile,
  imageFilesOf,
  MEMORY_FILE,
  mostBytesIn,
  STATE_FILE,
  VARIABLES_FILE,
  writeRecord,
} from "../../image/disk-record.ts";
import { saveEtcd } from "../../image/etcd-snapshot.ts";
import { refuseDataFile } from "../../image/qcow2.ts";
import { ETCD_FILE, LAYER_FILE } from "../../protocol/backup/contents.ts";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { copySparse, exists, listFolder, removeTree } from "../../system/files.ts";
import { requireFreeBytes } from "../../system/free-space.ts";
import type { Home } from "../../system/home.ts";
import { run } from "../../system/run.ts";
import type { DriveCopy } from "../../vmm/driver.ts";
import { PLAN_FILE, type RunPlan } from "../../vmm/run-plan.ts";
import type { AgentContext } from "../context.ts";
import { isBeingRolledBack, planHolding, refuseIfHandedOver } from "../controllers/disk/holder.ts";
import type { Job } from "../controllers/disk/job.ts";
import { readRemote } from "../controllers/disk/remote.ts";
import { SETTINGS_FILE } from "../controllers/microvm/run/boot.ts";
import { lendCopy, takeBackCopies } from "../controllers/microvm/run/lent-copies.ts";
import { SAVED_FOLDER } from "../controllers/microvm/run/saved-guest.ts";

/** Trying again would not help. */
export class CaptureRefused extends Error {}

export interface Capturing extends Job {
  context: AgentContext;
  home: Home;
  /** An empty folder. */
  into: string;
}

export interface Captured {
  /** The folder's links to the images that the disks rest on. A backup has each image once, apart from the disks. */
  images: ImageFile[];
  /** A guest ran on the disks, and could not be frozen. */
  isUnfrozen: boolean;
}

interface Part {
  name: string;
  record: DiskRecord;
  source: string;
  target: string;
}

/** `plan` is the run that holds all of the Disks, if any does. */
export async function capture(job: Capturing, names: string[], plan: RunPlan | undefined): Promise<Captured> {
  const { context } = job;
  // A guest waits for these before it starts, and so does a rollback.
  const holds = names.map((disk) => ({ disk }));
  for (const hold of holds) context.exports.add(hold);
  try {
    const saved = plan && (await context.runs.saved(plan.id));
    const parts: Part[] = [];
    for (const name of names) parts.push(await copyDescription(job, name));
    const writable: Part[] = [];
    for (const part of parts) {
      if (part.record.user) await saveEtcd(part.source, join(part.target, ETCD_FILE), job.signal);
      else if (await exists(join(part.source, DATA_FILE))) writable.push(part);
    }
    await requireSpace(job, writable, saved && plan);

    let isUnfrozen = false;
    if (plan && !saved) isUnfrozen = !(await copyRunning(job, plan, writable));
    else await copyAtRest(job, plan, writable, saved?.id);
    const images = parts.flatMap(({ record, target }) =>
      imageFilesOf(record).map(({ file, sha256 }) => ({ file: join(target, file), sha256 })),
    );
    return { images, isUnfrozen };
  } finally {
    for (const hold of holds) context.exports.delete(hold);
  }
}

/** Copies all of a Disk but its writable layer. What never changes is only linked. */
async function copyDescription({ context, home, into }: Capturing, name: string): Promise<Part> {
  if (await isBeingRolledBack(context, name)) throw new Error("it is being rolled back");
  const source = join(home.disks, diskID(name));
  const target = join(into, "disks", diskID(name));
  const record = await context.diskStore.read(diskID(name));
  if (!record) throw new CaptureRefused("its data is missing from the host");
  await mkdir(target, { recursive: true });
  await writeRecord(target, record);
  for (const { file } of imageFilesOf(record)) {
    await mkdir(dirname(join(target, file)), { recursive: true });
    await link(join(source, file), join(target, file)).catch(() => {
      throw new CaptureRefused(`its ${file} is missing from the host`);
    });
  }
  for (const file of [MEMORY_FILE, STATE_FILE]) await unlessMissing(link(join(source, file), join(target, file)));
  for (const file of [CONSOLE_FILE, VARIABLES_FILE, BEGUN_FILE])
    await unlessMissing(copyFile(join(source, file), join(target, file)));
  return { name, record, source, target };
}

async function requireSpace({ into }: Capturing, parts: Part[], paused: RunPlan | undefined): Promise<void> {
  let neededBytes = paused?.memoryBytes ?? 0;
  for (const { source } of parts) neededBytes += await mostBytesIn(source);
  await requireFreeBytes(into, neededBytes).catch((error) => Promise.reject(new CaptureRefused(messageOf(error))));
}

/** Nothing keeps a paused guest from going on meanwhile, so that is checked afterwards. */
async function copyAtRest(
  job: Capturing,
  plan: RunPlan | undefined,
  parts: Part[],
  savedID: string | undefined,
): Promise<void> {
  const { context, home, into } = job;
  for (const part of parts) await copyLayer(job, part, join(part.source, DATA_FILE));
  if (plan) {
    const source = join(home.runs, plan.id);
    const target = join(into, "runs", plan.id);
    await mkdir(join(target, SAVED_FOLDER), { recursive: true });
    const savedFiles = (await listFolder(join(source, SAVED_FOLDER))).map((file) => join(SAVED_FOLDER, file));
    for (const file of [PLAN_FILE, SETTINGS_FILE, ...savedFiles])
      await copySparse(join(source, file), join(target, file));
    if ((await context.runs.saved(plan.id))?.id !== savedID)
      throw new Error("its guest went on while it was being copied");
  }
  for (const { name } of parts) {
    if ((await planHolding(context, name))?.id !== plan?.id)
      throw new Error("its guest started while it was being copied");
  }
  await refuseIfHandedOver(
    context,
    parts.map(({ name }) => name),
  );
}

/** Resolves to whether the guest was frozen. */
async function copyRunning(job: Capturing, plan: RunPlan, parts: Part[]): Promise<boolean> {
  const { context, home, into, progress, signal } = job;
  if (parts.length === 0) return true;
  if (!(await context.runs.copiesWhileRunning(plan.id))) {
    await context.runs.save(plan.id, {
      into,
      disks: parts.map(({ name }) => name),
      isOnKit: true,
      memory: false,
      signal,
    });
    for (const [index, part] of parts.entries()) {
      await copyLayer(job, part, join(into, capturedFile(index)));
      await removeTree(join(into, capturedFile(index)));
    }
    return true;
  }

  const folder = join(home.runs, plan.id);
  try {
    const copies: DriveCopy[] = [];
    for (const { name, record, target } of parts)
      copies.push(await lendCopy(folder, plan, { ...record, name }, join(target, LAYER_FILE)));
    const report = (share: number): void => progress(`copying (${Math.floor(100 * share)}%)`);
    return await context.runs.copyDrives(plan.id, { copies, report, signal });
  } finally {
    await takeBackCopies(folder);
  }
}

/** With a backing file, qemu-img copies only the top layer. */
async function copyLayer(
  { signal }: Capturing,
  { record: { format, base, endpoint }, target }: Part,
  data: string,
): Promise<void> {
  if (endpoint) return readRemote(endpoint, join(target, LAYER_FILE), signal);
  if (format === "qcow2") await refuseDataFile(data);
  const source = chainName({ file: data, format, base: base && layersOf(base) });
  const backing = base ? ["-B", BASE_FILE, "-F", base.format] : [];
  const args = ["convert", "--force-share", "-O", "qcow2", ...backing, source, LAYER_FILE];
  await run("qemu-img", args, { cwd: target, signal, endsWithCaller: true });
}
