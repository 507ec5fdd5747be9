// Writes a merged image as ext4. mke2fs copies names and contents from a private folder in which
// nothing has the image's modes or owners, and debugfs then sets those in the filesystem itself.
import { link, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { MIB } from "../../../api/quantity.ts";
import { RECIPE } from "../../../install/kit/recipe.ts";
import { hasCode } from "../../../system/errors.ts";
import { run } from "../../../system/run.ts";
import { ImageRefused, type ImportJob } from "../job.ts";
import { debugfs, E2FS_ENV, listFolders, word } from "./debugfs.ts";
import type { Folder, Inode } from "./tree.ts";

const BLOCK_BYTES = 4096;
const INODE_BYTES = 256;
const GROUP_BYTES = 128 * MIB;
const MAX_INODES_PER_GROUP = 32768;
/** Room for the first boot's writes, should the disk be no larger than the image. */
const SPARE = { bytes: 16 * MIB, inodes: 1024 };
const ROOT_INODE = 2;
const TYPE_BITS = { fifo: 0o1, char: 0o2, folder: 0o4, block: 0o6, file: 0o10, symlink: 0o12 };
/** SELinux labels and overlay marks describe the machine that built the image. */
const KEPT_XATTRS = /^(user\.(?!overlay\.)|trusted\.(?!overlay\.)|security\.(?!selinux$)|system\.posix_acl_)/;
/** A new file is all zeros already. */
const STAY_SPARSE = ["nodiscard", "lazy_itable_init=1", "lazy_journal_init=1"];
const MAX_TIME = 2 ** 31 - 1;

/** Returns the size of `job.target`. The same tree and `uuid` give the same bytes. `scratch` is the caller's to remove. */
export async function writeExt4(root: Folder, uuid: string, scratch: string, job: ImportJob): Promise<number> {
  const stage = join(scratch, "stage");
  await layOut(root, Buffer.from(stage), job.signal).catch((error) => {
    if (!hasCode(error, "ENAMETOOLONG")) throw error;
    throw new ImageRefused("its folders are nested too deeply; build the image with shorter paths");
  });
  const { sizeBytes, inodes, journalMiB } = geometry(root);
  await writeFile(job.target, "");
  await run(
    "mke2fs",
    [
      ...["-q", "-t", "ext4", "-T", "default", "-L", "root", "-U", uuid, "-m", "1"],
      ...["-b", `${BLOCK_BYTES}`, "-I", `${INODE_BYTES}`, "-N", `${inodes}`, "-J", `size=${journalMiB}`],
      ...[
        "-O",
        `none,${RECIPE.starter.features.join(",")}`,
        "-E",
        [...STAY_SPARSE, "no_copy_xattrs", `hash_seed=${uuid}`].join(","),
      ],
      ...["-d", stage, job.target, `${sizeBytes / MIB}M`],
    ],
    { env: E2FS_ENV, signal: job.signal },
  );
  await setAttributes(root, scratch, job);
  await run("e2fsck", ["-f", "-n", job.target], { signal: job.signal });
  return sizeBytes;
}

/** Each name is made once, in a folder that this made, so no link is ever followed. */
async function layOut(folder: Folder, path: Buffer, signal: AbortSignal): Promise<void> {
  await mkdir(path, { mode: 0o700 });
  for (const [name, { inode }] of folder.entries) {
    signal.throwIfAborted();
    const child = Buffer.concat([path, Buffer.from(`/${name}`, "latin1")]);
    if (inode.type === "folder") await layOut(inode, child, signal);
    if (inode.type === "file") await link(inode.stored, child);
    if (inode.type === "symlink") await symlink(Buffer.from(inode.target, "latin1"), child);
  }
}

function geometry(root: Folder): { sizeBytes: number; inodes: number; journalMiB: number } {
  const seen = new Set<Inode>([root]);
  let blocks = 0;
  let names = 0;
  for (const inode of seen) {
    if (inode.xattrs.length > 0) blocks += 1;
    if (inode.type === "file") blocks += Math.ceil(inode.size / BLOCK_BYTES);
    if (inode.type !== "folder") continue;
    blocks += 1;
    for (const [name, entry] of inode.entries) {
      blocks += (name.length + 12) / (BLOCK_BYTES - 280);
      // mke2fs copies a link with several names once for each, and a short one fits in its inode.
      if (entry.inode.type === "symlink" && entry.inode.target.length >= 60) blocks += 1;
      names += 1;
      seen.add(entry.inode);
    }
  }
  const needed = names + SPARE.inodes;
  // The journal keeps its size as the filesystem grows.
  const journalMiB = blocks * BLOCK_BYTES > 64 * MIB ? 32 : RECIPE.starter.journalMiB;
  const content = blocks * BLOCK_BYTES + needed * INODE_BYTES + journalMiB * MIB + SPARE.bytes;
  const fewestGroups = Math.ceil(needed / MAX_INODES_PER_GROUP);
  const forInodes = fewestGroups > 1 ? fewestGroups * GROUP_BYTES : 0;
  const sizeBytes = Math.max(Math.ceil((content * 1.04) / (16 * MIB)) * 16 * MIB, forInodes);
  // Growth adds groups with as many inodes as these have, so they get no fewer than the starter's.
  const inodes = Math.max(needed, Math.ceil(sizeBytes / GROUP_BYTES) * RECIPE.starter.inodes);
  return { sizeBytes, inodes, journalMiB };
}

/** Goes down a level at a time and names inodes by number, since debugfs can't be told every name. */
async function setAttributes(root: Folder, scratch: string, { target, signal }: ImportJob): Promise<void> {
  const inodes = new Map<number, Inode>([[ROOT_INODE, root]]);
  for (let level: [number, Folder][] = [[ROOT_INODE, root]]; level.length > 0; ) {
    await debugfs(target, level.flatMap(specialFiles), scratch, signal);
    const listings = await listFolders(
      target,
      level.map(([number]) => number),
      signal,
    );
    const below: typeof level = [];
    for (const [number, folder] of level) {
      for (const [name, { inode }] of folder.entries) {
        const child = listings.get(number)?.get(name);
        if (child === undefined) throw new Error(`mke2fs left out a file named ${JSON.stringify(name)}`);
        inodes.set(child, inode);
        if (inode.type === "folder") below.push([child, inode]);
      }
    }
    level = below;
  }

  const commands: string[] = [];
  for (const [number, { type, mode, uid, gid, mtime, xattrs }] of inodes) {
    const time = `@${Math.min(Math.max(mtime || 0, 0), MAX_TIME)}`;
    const fields = { mode: (TYPE_BITS[type] << 12) | mode, uid, gid, atime: time, ctime: time, mtime: time };
    for (const [field, value] of Object.entries(fields)) commands.push(`sif <${number}> ${field} ${value}`);
    for (const [name, value] of xattrs.filter(([name]) => KEPT_XATTRS.test(name))) {
      const file = `xattr-${commands.length}`;
      await writeFile(join(scratch, file), value, "latin1");
      commands.push(`ea_set -f ${file} <${number}> ${word(name)}`);
    }
  }
  await debugfs(target, commands, scratch, signal);
}

function specialFiles([number, folder]: [number, Folder]): string[] {
  return [...folder.entries].flatMap(([name, { inode }]) => {
    if (!("device" in inode)) return [];
    const kind = inode.type === "fifo" ? "p" : `${inode.type[0]} ${inode.device.join(" ")}`;
    return [`cd <${number}>`, `mknod ${word(name)} ${kind}`];
  });
}
