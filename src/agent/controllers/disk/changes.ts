// Saves what a disk holds beyond its image. That work follows what was written, whatever the disk's size.

import { chmod, link, rename } from "node:fs/promises";
import { join } from "node:path";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { chainName, layersOf } from "../../../image/backing-chain.ts";
import { BASE_FILE, type DiskRecord, PARENT_FILE } from "../../../image/disk-record.ts";
import { refuseDataFile } from "../../../image/qcow2.ts";
import { copySparse, removeTree } from "../../../system/files.ts";
import { run } from "../../../system/run.ts";
import { runAtRest } from "./at-rest.ts";
import { readRemote } from "./remote.ts";

const CHANGES_FILE = "changes.img";

interface Source {
  folder: string;
  record: DiskRecord;
  /** The disk's own layer, or a copy of that. */
  data: string;
}

/**
 * Writes base.img into a folder, and links what that rests on as parent.img, which it resolves to. The changes of a
 * disk that rests on a snapshot are merged with that snapshot's, so a chain never grows longer.
 */
export async function saveChanges(source: Source, into: string, signal: AbortSignal): Promise<ImageContent["parent"]> {
  const { base } = source.record;
  const parent = base && (base.parent ?? { sha256: base.sha256, format: base.format });
  if (base) await link(join(source.folder, base.parent ? PARENT_FILE : BASE_FILE), join(into, PARENT_FILE));
  await copyOwnLayer(source, into, parent, signal);
  const target = join(into, BASE_FILE);
  if (!base?.parent) {
    await rename(join(into, CHANGES_FILE), target);
    return parent;
  }
  await copySparse(join(source.folder, BASE_FILE), target);
  await chmod(target, 0o600);
  const merged = chainName({ file: CHANGES_FILE, format: "qcow2", base: layersOf(base) });
  await run("qemu-img", ["commit", "-q", "-d", merged], { cwd: into, signal });
  await removeTree(join(into, CHANGES_FILE));
  return parent;
}

/** It refuses a disk in use. */
async function copyOwnLayer(
  { folder, record, data }: Source,
  into: string,
  parent: ImageContent["parent"],
  signal: AbortSignal,
): Promise<void> {
  const { format, base, endpoint } = record;
  if (endpoint) return readRemote(endpoint, join(into, CHANGES_FILE), signal, data);
  if (format === "qcow2") await refuseDataFile(data);
  const layers = {
    file: data,
    format,
    base: base && layersOf(base, join(folder, BASE_FILE), join(folder, PARENT_FILE)),
  };
  // With a backing file, qemu-img copies only the top layer.
  const backing = parent ? ["-B", PARENT_FILE, "-F", parent.format] : [];
  const convert = ["convert", "-O", "qcow2", ...backing, chainName(layers), CHANGES_FILE];
  await runAtRest(data, convert, { cwd: into, signal });
}
