import { stat, truncate } from "node:fs/promises";
import { resolve } from "node:path";
import { messageOf } from "../system/errors.ts";
import { removeTree } from "../system/files.ts";
import { run } from "../system/run.ts";
import { readAt } from "../system/sparse-file.ts";
import { bootOf } from "./disk-layout.ts";
import { ImageRefused, type Imported, type ImportJob } from "./job.ts";
import { type Limits, requireWithin } from "./limits.ts";
import { damaged, QCOW2_HEADER_BYTES, readQcow2Header, requireWholeQcow2 } from "./qcow2.ts";
import { HEAD_BYTES, hasMagic, isQcow2, refuseUnsupported } from "./signatures.ts";

const SECTOR = 512;
const QEMU_IMG_TIMEOUT_MS = 120_000;

/** Finds out what the job's target is, and throws unless it is a whole disk that can boot. */
export async function inspect(job: ImportJob, limits: Limits): Promise<Imported> {
  const head = await readAt(job.target, 0, QCOW2_HEADER_BYTES);
  if (!isQcow2(head)) return inspectRaw(job.target, head);
  const image = readQcow2Header(head);
  const { sizeBytes } = image;
  requireWithin(limits.diskBytes, sizeBytes, "the qcow2's disk");
  await requireWholeQcow2(job.target, image, job.signal);
  const guestHead = await readGuestHead(job);
  if (isQcow2(guestHead)) throw new ImageRefused("the qcow2 holds another qcow2; convert it again, with -f qcow2");
  refuseUnsupported(guestHead);
  return { format: "qcow2", sizeBytes, ...bootOf(guestHead, sizeBytes) };
}

async function inspectRaw(path: string, head: Buffer): Promise<Imported> {
  const { size } = await stat(path);
  if (size === 0) throw new ImageRefused("the image is empty; get a whole copy of it");
  refuseUnsupported(head);
  // A fixed VHD is a raw disk with a footer.
  const lastSector = await readAt(path, Math.max(0, size - SECTOR), SECTOR);
  if (hasMagic(lastSector, 0, "conectix")) refuseUnsupported(lastSector);
  const boot = bootOf(head, size);
  const sizeBytes = Math.ceil(size / SECTOR) * SECTOR;
  await truncate(path, sizeBytes);
  return { format: "raw", sizeBytes, ...boot };
}

/** qemu-img does the reading, since clusters may be compressed. */
async function readGuestHead({ target, work, signal }: ImportJob): Promise<Buffer> {
  const copy = resolve(work, "head");
  const operands = [`bs=${HEAD_BYTES}`, "count=1", `if=${resolve(target)}`, `of=${copy}`];
  try {
    await run("qemu-img", ["dd", "-f", "qcow2", "-O", "raw", ...operands], { signal, timeoutMs: QEMU_IMG_TIMEOUT_MS });
    return await readAt(copy, 0, HEAD_BYTES);
  } catch (error) {
    const message = messageOf(error);
    // qemu-img can also fail for lack of free space for the copy, which is no fault of the image.
    if (!message.includes(`Could not open '${resolve(target)}'`) && !message.includes("while reading")) throw error;
    throw damaged(message.split(": ").at(-1) ?? message);
  } finally {
    await removeTree(copy);
  }
}
