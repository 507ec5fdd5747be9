// A Snapshot's Disk: a root disk flattened into an image, and perhaps its guest's memory and devices.

import { link, mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import type { DiskSnapshot } from "../../../api/v1alpha1/disk.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { BASE_FILE, DATA_FILE, type DiskRecord, readRecord } from "../../../image/disk-record.ts";
import { ImageRefused } from "../../../image/job.ts";
import { messageOf } from "../../../system/errors.ts";
import { removeTree, sha256File } from "../../../system/files.ts";
import { flatten } from "./flatten.ts";
import type { Job } from "./job.ts";

/** Absent where no guest has the disk open. */
export type Capture =
  | {
      /** Fills a folder from the running guest, as `Runs.save` does. */
      save(into: string): Promise<void>;
      /** The `tree` of that guest's run. */
      tree?: string;
    }
  | undefined;

/** `source` is the root disk's folder. The guest is paused only for the capture, and not for what follows. */
export async function layOutSnapshot(
  folder: string,
  source: string,
  { like, microVM }: DiskSnapshot,
  capture: Capture,
  { progress, signal }: Job,
): Promise<Pick<DiskRecord, "format" | "sizeBytes" | "tree"> & Required<Pick<DiskRecord, "base">>> {
  const record = await readRecord(source);
  if (!record) throw new ImageRefused("the VM's root disk is gone");
  if (microVM && !capture) throw new ImageRefused("the VM stopped before its memory was saved");
  const work = join(folder, "work");
  const target = join(folder, BASE_FILE);
  if (capture) {
    progress(microVM ? "saving its memory" : "copying its disk");
    // Another attempt would pause the guest again.
    await capture.save(folder).catch((error) => Promise.reject(new ImageRefused(messageOf(error))));
    await mkdir(work);
    await rename(join(folder, DATA_FILE), join(work, DATA_FILE));
    if (record.base) await link(join(source, BASE_FILE), join(work, BASE_FILE));
  }
  progress("making its disk an image");
  const format = capture && record.format === "raw" ? "raw" : "qcow2";
  await (format === "raw"
    ? rename(join(work, DATA_FILE), target)
    : flatten(capture ? work : source, record, target, signal));
  await removeTree(work);
  const { sizeBytes } = record;
  const base: ImageContent = { ...like, format, sizeBytes, sha256: await sha256File(target, signal) };
  return { format, sizeBytes, base, tree: microVM ? capture?.tree : undefined };
}
