import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { listFolder } from "../../system/files.ts";
import { run } from "../../system/run.ts";

/** Writes `bzImage` and the ELF inside it, `vmlinux`, into `kit`. Returns the kernel's release. */
export async function extractKernel(tree: string, kit: string): Promise<string> {
  const name = (await listFolder(join(tree, "boot"))).find((file) => file.startsWith("vmlinuz-"));
  if (!name) throw new Error("Debian's kernel package has no /boot/vmlinuz");
  await copyFile(join(tree, "boot", name), join(kit, "bzImage"));
  await decompress(tree, payloadOf(await readFile(join(kit, "bzImage"))), join(kit, "vmlinux"));
  return name.slice("vmlinuz-".length);
}

/** The offsets are those of the x86 boot protocol. The payload's last four bytes are its full size. */
function payloadOf(image: Buffer): Buffer {
  if (image.toString("latin1", 0x202, 0x206) !== "HdrS") throw new Error("Debian's kernel is not a bzImage");
  const start = (image.readUInt8(0x1f1) + 1) * 512 + image.readUInt32LE(0x248);
  return image.subarray(start, start + image.readUInt32LE(0x24c) - 4);
}

async function decompress(tree: string, payload: Buffer, to: string): Promise<void> {
  const magic = payload.toString("hex", 0, 4);
  const suffix = { "02214c18": "lz4", "28b52ffd": "zst", fd377a58: "xz" }[magic];
  if (!suffix) throw new Error(`Debian's kernel is compressed in an unknown format (magic ${magic})`);
  const packed = `${to}.${suffix}`;
  await writeFile(packed, payload);
  if (suffix === "xz") await run(join(tree, "bin", "xz"), ["-d", packed]);
  else if (suffix === "zst") await run(join(tree, "bin", "zstd"), ["-d", "--rm", packed, "-o", to]);
  else await run(join(tree, "bin", "lz4"), ["-d", "--rm", packed, to]);
}
