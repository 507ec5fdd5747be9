import { closeSync, openSync, writeFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { type OciSource, parseOciSource } from "../../api/image-reference.ts";
import { messageOf } from "../../system/errors.ts";
import { removeTree } from "../../system/files.ts";
import { run } from "../../system/run.ts";
import { ImageRefused, type Imported, type ImportJob } from "../job.ts";
import { writeExt4 } from "./ext4.ts";
import { type Access, fetchImage, LAYOUT } from "./fetch.ts";
import { addKitFiles } from "./kit-files.ts";
import { type Image, readImage } from "./manifest.ts";
import { readTar } from "./tar.ts";
import { applyEntry, emptyFolder, type Folder } from "./tree.ts";

/** Each entry takes a few hundred bytes of memory. */
const MAX_ENTRIES = 1_000_000;

/** Makes `job.target` a root filesystem for the boot kit. A failure leaves only layers that another attempt can use. */
export async function importOciImage(source: { oci: string } & Access, given: ImportJob): Promise<Imported> {
  const job = { ...given, work: resolve(given.work), target: resolve(given.target) };
  const scratch = join(job.work, "scratch");
  const from = parse(source.oci);
  await removeScratch(scratch);
  await mkdir(scratch, { recursive: true, mode: 0o700 });
  try {
    await fetchImage(from, source, job);
    const image = await readImage(job);
    const root = await mergeLayers(image, scratch, job);
    job.progress("Writing the root filesystem");
    const uuid = image.id.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
    const sizeBytes = await writeExt4(root, uuid, scratch, job);
    await removeTree(join(job.work, LAYOUT));
    return { format: "raw", sizeBytes, boot: "kit", architecture: image.architecture };
  } catch (error) {
    await removeTree(job.target);
    if (error instanceof ImageRefused) await removeTree(join(job.work, LAYOUT));
    throw error;
  } finally {
    await removeScratch(scratch);
  }
}

/** Node's own rm holds a whole folder's removals in memory at once. */
async function removeScratch(scratch: string): Promise<void> {
  await run("rm", ["-rf", "--", scratch]);
}

function parse(text: string): OciSource {
  try {
    return parseOciSource(text);
  } catch (error) {
    throw new ImageRefused(messageOf(error));
  }
}

/** Contents go into `scratch` under numbers, never under the image's names. */
async function mergeLayers({ layers, config }: Image, scratch: string, job: ImportJob): Promise<Folder> {
  const root = emptyFolder();
  let files = 0;
  let entries = 0;
  async function store(content: Buffer | AsyncIterable<Buffer>): Promise<string> {
    const path = `${scratch}/${files++}`;
    // Most files are small, and three trips through Node's thread pool would cost more than writing one.
    const file = openSync(path, "wx", 0o600);
    try {
      for await (const chunk of Buffer.isBuffer(content) ? [content] : content) writeFileSync(file, chunk);
    } finally {
      closeSync(file);
    }
    return path;
  }

  for (const [layer, path] of layers.entries()) {
    const which = `layer ${layer + 1} of ${layers.length}`;
    job.progress(`Unpacking ${which}`);
    try {
      for await (const entry of readTar(path, job.signal)) {
        job.signal.throwIfAborted();
        if (++entries > MAX_ENTRIES) throw new ImageRefused("the image has over a million files; use a disk image");
        await applyEntry(root, layer, entry, () => store(entry.content));
      }
    } catch (error) {
      throw error instanceof ImageRefused ? new ImageRefused(`${which}: ${error.message}`) : error;
    }
  }
  await addKitFiles(root, config, store);
  return root;
}
