// The files of a writable disk: making them, and replacing them in a rollback.

import { chmod, link, mkdir, rename, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { DiskVolume } from "../../../api/v1alpha1/disk.ts";
import { chainName, layersOf } from "../../../image/backing-chain.ts";
import {
  BASE_FILE,
  BEGUN_FILE,
  DATA_FILE,
  type DiskRecord,
  imageFilesOf,
  PARENT_FILE,
  writeRecord,
} from "../../../image/disk-record.ts";
import { storedImage } from "../../../image/store.ts";
import { copySparse, exists, flush, flushTree, removeTree } from "../../../system/files.ts";
import type { Home } from "../../../system/home.ts";
import { run } from "../../../system/run.ts";
import { createOverlay } from "./overlay.ts";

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
  const image = await storedImage(home, base.sha256);
  if (base.format === "raw") return copySparse(image, data);
  const layers = layersOf(base, image, base.parent && (await storedImage(home, base.parent.sha256)));
  await run("qemu-img", ["convert", "-O", "raw", chainName(layers), data], { endsWithCaller: true });
}

/** Whether a disk has yet to be rolled back. Until it has been, its files may not belong together. */
export function awaitsRollback(volume: DiskVolume | undefined, record: DiskRecord | undefined): boolean {
  return record !== undefined && (volume?.rollback?.number ?? 0) > (record.rollbacks ?? 0);
}

/** The record is written last, so a rollback that is cut short is made again from the start. */
export async function rollBackVolume(
  home: Home,
  folder: string,
  record: DiskRecord,
  volume: DiskVolume,
): Promise<void> {
  const fresh = join(folder, ROLLBACK_FOLDER);
  await removeTree(fresh);
  await mkdir(fresh);
  try {
    const { format, sizeBytes } = record;
    const { base, rollbacks } = await layOutVolume(home, fresh, record.name, { ...volume, format, sizeBytes });
    await flushTree(fresh);
    for (const file of [PARENT_FILE, BASE_FILE, DATA_FILE]) {
      if (await exists(join(fresh, file))) await rename(join(fresh, file), join(folder, file));
      else await removeTree(join(folder, file));
    }
    // The Snapshot's memory matches this disk again.
    await removeTree(join(folder, BEGUN_FILE));
    await flush(folder);
    await writeRecord(folder, { ...record, base, rollbacks });
  } finally {
    await removeTree(fresh);
  }
}
