// A qcow2 can name other files, which QEMU's tools then open. So it is read here before any of them sees it.
import { open } from "node:fs/promises";
import { readAt } from "../system/sparse-file.ts";
import { ImageRefused } from "./job.ts";

const INCOMPATIBLE = { corrupt: 2n, dataFile: 4n, subclusters: 16n, known: 31n };
const DATA_FILE_EXTENSION = 0x44415441;
const MAX_TABLE_BYTES = 32 << 20;
const OFFSET_MASK = 0x00ff_ffff_ffff_fe00n;
const COMPRESSED = 1n << 62n;
const FLATTEN = 'make it whole with "qemu-img convert -O qcow2"';

/** The most that the header and its extensions can take: one cluster of the largest size. */
export const QCOW2_HEADER_BYTES = 2 << 20;

interface Table {
  offset: number;
  bytes: number;
}

export interface Qcow2 {
  sizeBytes: number;
  clusterBits: number;
  subclusters: boolean;
  l1: Table;
  refcounts: Table;
}

/** Throws unless the header is that of a plain image which depends on no other file. */
export function readQcow2Header(head: Buffer): Qcow2 {
  const version = head.readUInt32BE(4);
  const clusterBits = head.readUInt32BE(20);
  if (![2, 3].includes(version) || clusterBits < 9 || clusterBits > 21) throw damaged("its header is not valid");
  const features = version === 3 ? head.readBigUInt64BE(72) : 0n;
  if (head.readBigUInt64BE(8) !== 0n) throw new ImageRefused(`the qcow2 names a backing file; ${FLATTEN}`);
  if (namesDataFile(head)) throw new ImageRefused(`the qcow2 names an external data file; ${FLATTEN}`);
  if (head.readUInt32BE(32) !== 0) throw new ImageRefused('the qcow2 is encrypted; decrypt it with "qemu-img convert"');
  if (features & INCOMPATIBLE.corrupt) throw damaged("it is marked corrupt");
  if (features & ~INCOMPATIBLE.known)
    throw new ImageRefused("the qcow2 has features that are unknown; convert it to raw");
  return {
    sizeBytes: Number(head.readBigUInt64BE(24)),
    clusterBits,
    subclusters: (features & INCOMPATIBLE.subclusters) !== 0n,
    l1: { offset: Number(head.readBigUInt64BE(40)), bytes: head.readUInt32BE(36) * 8 },
    refcounts: { offset: Number(head.readBigUInt64BE(48)), bytes: head.readUInt32BE(56) * 2 ** clusterBits },
  };
}

/**
 * For a disk that a VMM or another host has written. hearth always overrides the backing file, but can't override a
 * data file.
 */
export async function refuseDataFile(path: string): Promise<void> {
  if (namesDataFile(await readAt(path, 0, QCOW2_HEADER_BYTES)))
    throw new ImageRefused("the disk was tampered with: it names an external data file");
}

function namesDataFile(head: Buffer): boolean {
  const latest = head.readUInt32BE(4) >= 3;
  if (latest && head.readBigUInt64BE(72) & INCOMPATIBLE.dataFile) return true;
  const extensions = head.subarray(latest ? head.readUInt32BE(100) : 72, 2 ** head.readUInt32BE(20));
  for (let at = 0; at + 8 <= extensions.length; at += 8 + Math.ceil(extensions.readUInt32BE(at + 4) / 8) * 8) {
    if (extensions.readUInt32BE(at) === 0) return false;
    if (extensions.readUInt32BE(at) === DATA_FILE_EXTENSION) return true;
  }
  return false;
}

/**
 * Throws if a table or a cluster lies past the end of the file. QEMU reads such data as zeros, and
 * "qemu-img check" overlooks a cut within the last cluster.
 */
export async function requireWholeQcow2(path: string, image: Qcow2, signal: AbortSignal): Promise<void> {
  const file = await open(path, "r");
  try {
    const { size } = await file.stat();
    const reach = (end: number): void => {
      if (end > size) throw new ImageRefused("the qcow2 is truncated; get a whole copy of it");
    };
    const entriesOf = async ({ offset, bytes }: Table): Promise<BigUint64Array> => {
      signal.throwIfAborted();
      if (bytes > MAX_TABLE_BYTES) throw damaged("a table is too large");
      reach(offset + bytes);
      const entries = new BigUint64Array(bytes / 8);
      (await file.read(Buffer.from(entries.buffer), 0, bytes, offset)).buffer.swap64();
      return entries;
    };
    const clusterBytes = 2 ** image.clusterBits;
    const stride = image.subclusters ? 2 : 1;
    const span = (clusterBytes / 8 / stride) * clusterBytes;
    for (const entry of await entriesOf(image.refcounts)) if (entry) reach(Number(entry & OFFSET_MASK) + clusterBytes);
    const l1 = (await entriesOf(image.l1)).subarray(0, Math.ceil(image.sizeBytes / span));
    for (const [index, entry] of l1.entries()) {
      if (!(entry & OFFSET_MASK)) continue;
      const l2 = await entriesOf({ offset: Number(entry & OFFSET_MASK), bytes: clusterBytes });
      for (let slot = 0; slot < l2.length; slot += stride) {
        const leftBytes = image.sizeBytes - index * span - (slot / stride) * clusterBytes;
        if (l2[slot] && leftBytes > 0) reach(endOfCluster(image, l2.subarray(slot, slot + stride), leftBytes));
      }
    }
  } finally {
    await file.close();
  }
}

/** How long the file must be to hold the data of one L2 entry, where the disk has `leftBytes` to go. */
function endOfCluster({ clusterBits }: Qcow2, [entry = 0n, bitmap]: BigUint64Array, leftBytes: number): number {
  if (entry & COMPRESSED) {
    const offsetBits = 62 - (clusterBits - 8);
    const moreSectors = Number(BigInt.asUintN(62, entry) >> BigInt(offsetBits));
    // The length is known only in sectors, and the last one need not be full.
    return (Math.floor(Number(BigInt.asUintN(offsetBits, entry)) / 512) + moreSectors) * 512 + 1;
  }
  const readsAsZeros = (entry & 1n) === 1n;
  const thirtySeconds = bitmap === undefined ? 32 : 32 - Math.clz32(Number(BigInt.asUintN(32, bitmap)));
  if (readsAsZeros || thirtySeconds === 0 || !(entry & OFFSET_MASK)) return 0;
  return Number(entry & OFFSET_MASK) + Math.min(leftBytes, (thirtySeconds * 2 ** clusterBits) / 32);
}

export function damaged(cause: string): ImageRefused {
  return new ImageRefused(`the qcow2 is damaged (${cause}); get a whole copy of it`);
}
