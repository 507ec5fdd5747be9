// Turns the files that a backup has of a disk into that disk's folder.

import { chmod, link, mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { imagePath, LAYER_FILE } from "../protocol/backup/contents.ts";
import { Damaged, type FileRecord, saveRecord } from "../protocol/backup/records.ts";
import { unlessMissing } from "../system/errors.ts";
import { exists, removeTree, sha256File } from "../system/files.ts";
import type { Home } from "../system/home.ts";
import { run } from "../system/run.ts";
import { chainName } from "./backing-chain.ts";
import {
  DATA_FILE,
  type DiskRecord,
  imageFilesOf,
  MEMORY_FILE,
  readRecord,
  STATE_FILE,
  writeRecord,
} from "./disk-record.ts";
import { refuseDataFile } from "./qcow2.ts";
import { placeImages } from "./store.ts";

export async function unpackRecord(record: FileRecord, staging: string): Promise<void> {
  const path = join(staging, record.header.path);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await saveRecord(record, path);
}

/** `staging` is where the backup was unpacked. The images that the disk rests on join the host's. */
export async function assembleDisk(home: Home, staging: string, folder: string): Promise<DiskRecord> {
  const record = await readRecord(folder);
  if (!record) throw new Damaged("a disk has no record");
  await placeImages(home, folder, imageFilesOf(record), async (sha256, target) => {
    const unpacked = join(staging, imagePath(sha256));
    if (!(await exists(unpacked)) || (await sha256File(unpacked)) !== sha256)
      throw new Damaged(`the image under Disk "${record.name}" is missing from it, or is not the right one`);
    await link(unpacked, target);
  });
  for (const file of [MEMORY_FILE, STATE_FILE]) await unlessMissing(chmod(join(folder, file), 0o444));

  const layer = join(folder, LAYER_FILE);
  if (!(await exists(layer))) return record;
  await refuseDataFile(layer);
  if (record.format === "qcow2") await rename(layer, join(folder, DATA_FILE));
  else {
    const source = chainName({ file: LAYER_FILE, format: "qcow2" });
    await run("qemu-img", ["convert", "-O", "raw", source, DATA_FILE], { cwd: folder, endsWithCaller: true });
    await removeTree(layer);
  }
  await chmod(join(folder, DATA_FILE), 0o600);
  if (!record.endpoint) return record;
  // This is a copy of what was on shared storage.
  const copy = { ...record, endpoint: undefined };
  await writeRecord(folder, copy);
  return copy;
}
