import { ImageRefused, type Imported } from "./job.ts";
import { hasMagic } from "./signatures.ts";

const SECTOR = 512;
const BOOT_CODE_BYTES = 440;
const EFI_SYSTEM = ["c12a7328-f81f-11d2-ba4b-00a0c93ec93b", "ef"];
/** parted puts this in every table that it makes, whether or not there is a boot loader for it to start. */
const PARTED_STUB = "\xfa\xb8\x00\x10\x8e\xd0\xbc\x00\xb0";

/** The root partition types of the Discoverable Partitions Specification. */
const ARCHITECTURES: Record<string, string> = {
  "4f68bce3-e8cd-4db1-96e7-fbcaf984b709": "x86_64",
  "b921b045-1df0-41c3-af44-4c6f280d3fae": "aarch64",
  "69dad710-2ce4-4e3c-b16c-21a1d49abed3": "armv7l",
  "72ec70a6-cf74-40e6-bd49-4bda08e8f224": "riscv64",
  "c31c45e6-3f39-412e-80fb-4809c4980599": "ppc64le",
  "5eead9a9-fe09-4a1e-a1d7-520d00531306": "s390x",
  "77055800-792c-4f94-b39a-98c91b762bb6": "loongarch64",
};

interface Partition {
  /** A GUID, or an MBR's type in hex. */
  type: string;
  endBytes: number;
}

/** How a disk boots, from its first bytes as the guest sees them. Throws if it can't. */
export function bootOf(head: Buffer, sizeBytes: number): Pick<Imported, "boot" | "architecture"> {
  const signed = hasMagic(head, 510, "\x55\xaa");
  if (signed && hasMagic(head, 4096, "EFI PART") && !hasMagic(head, SECTOR, "EFI PART")) {
    throw new ImageRefused("the disk is partitioned for 4096-byte sectors; use the image for 512-byte sectors");
  }
  const partitions = hasMagic(head, SECTOR, "EFI PART") ? gptPartitions(head) : signed ? mbrPartitions(head) : [];
  const filesystemBytes = partitions.length === 0 ? extBytes(head) : undefined;
  const neededBytes = filesystemBytes ?? Math.max(0, ...partitions.map(({ endBytes }) => endBytes));
  if (neededBytes > sizeBytes) {
    throw new ImageRefused(`the disk is truncated, at ${sizeBytes} of ${neededBytes} bytes; get a whole copy of it`);
  }
  if (filesystemBytes !== undefined) return { boot: "kit" };

  const named = new Set(partitions.flatMap(({ type }) => ARCHITECTURES[type] ?? []));
  const architecture = named.size === 1 ? { architecture: [...named][0] } : {};
  const hasEsp = partitions.some(({ type }) => EFI_SYSTEM.includes(type));
  const hasCode = signed && head.subarray(0, BOOT_CODE_BYTES).some((byte) => byte !== 0);
  if (hasCode && !(hasEsp && hasMagic(head, 0, PARTED_STUB))) return { boot: "bios", ...architecture };
  if (hasEsp) return { boot: "uefi", ...architecture };
  throw new ImageRefused(
    partitions.length > 0
      ? "the disk has neither BIOS boot code nor an EFI system partition; install a boot loader, or import its ext4 root partition alone"
      : "the image has no partition table and no ext2, ext3 or ext4 filesystem; use a bootable qcow2 or raw disk",
  );
}

function gptPartitions(head: Buffer): Partition[] {
  const start = Number(head.readBigUInt64LE(SECTOR + 72)) * SECTOR;
  const entryBytes = Math.max(128, head.readUInt32LE(SECTOR + 84));
  const table = head.subarray(start, start + head.readUInt32LE(SECTOR + 80) * entryBytes);
  return slices(table, entryBytes)
    .filter((entry) => entry.subarray(0, 16).some((byte) => byte !== 0))
    .map((entry) => ({ type: guid(entry), endBytes: (Number(entry.readBigUInt64LE(40)) + 1) * SECTOR }));
}

function mbrPartitions(head: Buffer): Partition[] {
  const entries = slices(head.subarray(446, 510), 16);
  // A boot sector without a table has code or text here.
  if (entries.some((entry) => entry.readUInt8(0) & 0x7f)) return [];
  return entries
    .filter((entry) => entry.readUInt8(4) !== 0)
    .map((entry) => ({
      type: entry.toString("hex", 4, 5),
      endBytes: (entry.readUInt32LE(8) + entry.readUInt32LE(12)) * SECTOR,
    }));
}

/** The size of the ext2, ext3 or ext4 filesystem that starts here, if one does. */
function extBytes(head: Buffer): number | undefined {
  const superblock = head.subarray(1024);
  const blockShift = superblock.readUInt32LE(0x18);
  if (superblock.readUInt16LE(0x38) !== 0xef53 || blockShift > 6) return undefined;
  const is64Bit = superblock.readUInt32LE(0x60) & 0x80;
  const blocks = superblock.readUInt32LE(4) + (is64Bit ? superblock.readUInt32LE(0x150) * 2 ** 32 : 0);
  return blocks * (1024 << blockShift);
}

function slices(data: Buffer, bytes: number): Buffer[] {
  return Array.from({ length: Math.floor(data.length / bytes) }, (_, index) => data.subarray(index * bytes));
}

/** The first three fields of a GUID are stored little-endian. */
function guid(data: Buffer): string {
  const reversed = (from: number, to: number): string => Buffer.from(data.subarray(from, to)).reverse().toString("hex");
  return [
    reversed(0, 4),
    reversed(4, 6),
    reversed(6, 8),
    data.toString("hex", 8, 10),
    data.toString("hex", 10, 16),
  ].join("-");
}
