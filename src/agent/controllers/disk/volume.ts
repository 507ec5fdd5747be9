// The files of a writable disk: making them, and replacing them in a rollback.

import { chmod, link, mkdir, rename, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Disk, DiskVolume } from "../../../api/v1alpha1/disk.ts";
import { chainName } from "../../../image/backing-chain.ts";
import {
  BASE_FILE,
  BEGUN_FILE,
  DATA_FILE,
  type DiskRecord,
  imageFilesOf,
  PARENT_FILE,
  writeRecord,
} from "../../../image/disk-record.ts";
import { storedImage, storedLayers } from "../../../image/store.ts";
import { copySparse, exists, flush, flushTree, removeTree } from "../../../system/files.ts";
import type { Home } from "../../../system/home.ts";
import { run } from "../../../system/run.ts";
import { createOverlay } from "./overlay.ts";
import { resetRemote } from "./remote.ts";

const ROLLBACK_FOLDER = "rollback";

export async function layOutVolume(home: Home, folder: string, name: string, volume: DiskVolume): Promise<DiskRecord> {
  const { base, format, sizeBytes, rollback } = volume;
  const data = join(folder, DATA_FILE);
  if (format === "qcow2") {
    for (const { file, sha256 } of imageFilesOf({ base }))
      await link(await storedImage(home, sha256), join(folder, file));
    await createOverlay(folder, sizeBytes, base?.format);
  } else {
    await writeRaw(home, data, base);
    await truncate(data, sizeBytes);
  }
  await chmod(data, 0o600);
  return {
    version: 1,
    name,
    format,
    sizeBytes,
    base: format === "qcow2" ? base : undefined,
    rollbacks: rollback?.number,
  };
}

async function writeRaw(home: Home, data: string, base: DiskVolume["base"]): Promise<void> {
  if (!base) return writeFile(data, "");
  const layers = await storedLayers(home, base);
  if (base.format === "raw") return copySparse(layers.file, data);
  await run("qemu-img", ["convert", "-O", "raw", chainName(layers), data], { endsWithCaller: true });
}

/**
 * The number of the last rollback that was made. The status counts too, since a record can be lost or come from a
 * backup, and a second run of a rollback would destroy all that was written after the first.
 */
export function lastRollback({ status }: Pick<Disk, "status">, record: DiskRecord): number {
  return Math.max(record.rollbacks ?? 0, status?.rollbacks ?? 0);
}

/** Whether a disk has yet to be rolled back. Until it has been, its files may not belong together. */
export function awaitsRollback(disk: Pick<Disk, "spec" | "status">, record: DiskRecord | undefined): boolean {
  return record !== undefined && (disk.spec.volume?.rollback?.number ?? 0) > lastRollback(disk, record);
}

/** The record is written last, so a rollback that is cut short is made again from the start. */
export async function rollBackVolume(
  home: Home,
  folder: string,
  record: DiskRecord,
  volume: DiskVolume,
  signal: AbortSignal,
): Promise<void> {
  const fresh = join(folder, ROLLBACK_FOLDER);
  await removeTree(fresh);
  await mkdir(fresh);
  try {
    const { endpoint, sizeBytes } = record;
    let base: DiskRecord["base"];
    if (endpoint && volume.base) await resetRemote(home, { endpoint, sizeBytes }, volume.base, { work: fresh, signal });
    else base = await replaceFiles(home, { folder, fresh }, record, volume);
    // The Snapshot's memory matches this disk again.
    await removeTree(join(folder, BEGUN_FILE));
    await flush(folder);
    await writeRecord(folder, { ...record, base, rollbacks: volume.rollback?.number });
  } finally {
    await removeTree(fresh);
  }
}

/** Resolves to what the new files rest on. */
async function replaceFiles(
  home: Home,
  { folder, fresh }: { folder: string; fresh: string },
  { name, format, sizeBytes }: DiskRecord,
  volume: DiskVolume,
): Promise<DiskRecord["base"]> {
  const { base } = await layOutVolume(home, fresh, name, { ...volume, format, sizeBytes });
  await flushTree(fresh);
  for (const file of [PARENT_FILE, BASE_FILE, DATA_FILE]) {
    if (await exists(join(fresh, file))) await rename(join(fresh, file), join(folder, file));
    else await removeTree(join(folder, file));
  }
  return base;
}
