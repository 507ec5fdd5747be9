// A Snapshot's Disk: an image of each of a VM's disks, and perhaps its guest's memory and devices.

import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { DiskSnapshot } from "../../../api/v1alpha1/disk.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import {
  BASE_FILE,
  capturedFile,
  DATA_FILE,
  type DiskRecord,
  partFolder,
  readRecord,
} from "../../../image/disk-record.ts";
import { ImageRefused } from "../../../image/job.ts";
import { messageOf } from "../../../system/errors.ts";
import { removeTree, sha256File } from "../../../system/files.ts";
import { requireFreeBytes } from "../../../system/free-space.ts";
import { saveChanges } from "./changes.ts";
import type { CopyingJob } from "./job.ts";

/** Absent where no guest has the disks open. */
export type Capture =
  | {
      /** Fills a folder from the running guest, as `Runs.save` does. */
      save(into: string): Promise<void>;
      /** The `tree` of that guest's run. */
      tree?: string;
    }
  | undefined;

/** The Disks that a snapshot copies. The first is the root. */
export function sourcesOf({ disk, volumes = [] }: DiskSnapshot): string[] {
  return [disk, ...volumes];
}

/** `sources` are the disks' folders. The guest is paused only for the capture, and not for what follows. */
export async function layOutSnapshot(
  folder: string,
  sources: string[],
  { like, microVM }: DiskSnapshot,
  capture: Capture,
  { progress, signal, confirm }: CopyingJob,
): Promise<Omit<DiskRecord, "version" | "name">> {
  if (microVM && !capture) throw new ImageRefused("the VM stopped before its memory was saved");
  if (capture) {
    progress(microVM ? "saving its memory" : "copying its disks");
    // Another attempt would pause the guest again.
    await capture.save(folder).catch(refuse);
  }

  const images: ImageContent[] = [];
  for (const [index, source] of sources.entries()) {
    progress(`making an image of disk ${index + 1} of ${sources.length}`);
    const record = await readRecord(source);
    if (!record) throw new ImageRefused("one of the VM's disks is gone");
    const into = join(folder, partFolder(index));
    const captured = join(folder, capturedFile(index));
    await mkdir(into, { recursive: true });
    const data = capture ? captured : join(source, DATA_FILE);
    // A disk on shared storage is captured as a qcow2.
    const layout: DiskRecord =
      capture && record.endpoint ? { ...record, format: "qcow2", endpoint: undefined } : record;
    if (layout.endpoint) await requireFreeBytes(into, record.sizeBytes).catch(refuse);
    const parent = await saveChanges({ folder: source, record: layout, data }, into, signal);
    await removeTree(captured);
    const sha256 = await sha256File(join(into, BASE_FILE), signal);
    images.push({ ...like, format: "qcow2", sizeBytes: record.sizeBytes, sha256, parent });
  }
  if (!capture) await confirm();
  const [base, ...volumes] = images as [ImageContent, ...ImageContent[]];
  return {
    format: base.format,
    sizeBytes: base.sizeBytes,
    base,
    volumes: volumes.length > 0 ? volumes : undefined,
    tree: microVM ? capture?.tree : undefined,
  };
}

function refuse(error: unknown): never {
  throw new ImageRefused(messageOf(error));
}
