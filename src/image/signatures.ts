// Tells what a file is from its bytes. Names and Content-Type headers are too often wrong.
import { ImageRefused } from "./job.ts";

export type Compression = "gzip" | "xz" | "zstd";

/** Enough of a file's start to hold every signature, and any partition table. */
export const HEAD_BYTES = 1 << 20;

const convert = (format: string): string => `convert it with "qemu-img convert -f ${format} -O qcow2"`;
const EXTRACT = "extract the disk image from it";
const BARE = "a root without a partition table must be ext2, ext3 or ext4";

const UNSUPPORTED: [offset: number, magic: string, what: string, fix: string][] = [
  [0, "KDMV", "a VMDK", convert("vmdk")],
  [0, "COWD", "a VMDK", convert("vmdk")],
  [0, "# Disk DescriptorFile", "a VMDK descriptor", convert("vmdk")],
  [0, "conectix", "a VHD", convert("vpc")],
  [0, "vhdxfile", "a VHDX", convert("vhdx")],
  [64, "\x7f\x10\xda\xbe", "a VDI", convert("vdi")],
  [0, "QED\0", "a QED image", convert("qed")],
  [0, "QFI\xfb\0\0\0\x01", "a version 1 qcow", convert("qcow")],
  [0, "LUKS\xba\xbe", "encrypted with LUKS", "use an image that is not encrypted"],
  [
    257,
    "ustar",
    "a tar archive",
    `${EXTRACT}, or for a container image give the path of a plain or gzipped archive of it`,
  ],
  [0, "PK\x03\x04", "a zip archive", EXTRACT],
  [0, "7z\xbc\xaf\x27\x1c", "a 7z archive", EXTRACT],
  [0, "BZh", "compressed with bzip2", "unpack it, or compress it with gzip, xz or zstd"],
  [0, "\x04\x22\x4d\x18", "compressed with lz4", "unpack it, or compress it with gzip, xz or zstd"],
  [0x8001, "CD001", "an ISO", "use the distribution's cloud image, which is a qcow2 or raw disk"],
  [0, "version https://git-lfs", "a Git LFS pointer", "use the file that it points to"],
  [0, "hsqs", "a squashfs filesystem", BARE],
  [0, "XFSB", "an XFS filesystem", BARE],
  [0x10040, "_BHRfS_M", "a btrfs filesystem", BARE],
  [3, "NTFS    ", "an NTFS filesystem", BARE],
  [3, "mkfs.fat", "a FAT filesystem", BARE],
];

export function hasMagic(data: Buffer, offset: number, magic: string): boolean {
  return data.toString("latin1", offset, offset + magic.length) === magic;
}

export function compressionOf(head: Buffer): Compression | undefined {
  if (hasMagic(head, 0, "\x1f\x8b\x08")) return "gzip";
  if (hasMagic(head, 0, "\xfd7zXZ\0")) return "xz";
  // pzstd's files start with a skippable frame.
  if (hasMagic(head, 0, "\x28\xb5\x2f\xfd") || head.readUInt32LE(0) >>> 4 === 0x184d2a5) return "zstd";
  return undefined;
}

export function isQcow2(head: Buffer): boolean {
  return hasMagic(head, 0, "QFI\xfb") && head.readUInt32BE(4) !== 1;
}

export function refuseWebPage(head: Buffer): void {
  if (/^\s*<(!doctype|!--|\?xml|html|head|body|meta|script|title)/i.test(head.toString("utf8", 0, 1024))) {
    throw new ImageRefused("the file is an HTML or XML page, not a disk image; use the direct link to the image");
  }
}

/** Throws if `head` starts something that is known not to be a raw disk. */
export function refuseUnsupported(head: Buffer): void {
  refuseWebPage(head);
  if (compressionOf(head)) throw new ImageRefused("the image is compressed twice; unpack it once");
  const found = UNSUPPORTED.find(([offset, magic]) => hasMagic(head, offset, magic));
  if (found) throw new ImageRefused(`the image is ${found[2]}, not a qcow2 or raw disk; ${found[3]}`);
}
