// Writes a merged image as ext4. mke2fs copies names and contents from a private folder in which
// nothing has the image's modes or owners, and debugfs then sets those in the filesystem itself.
import { writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { RECIPE } from "../../guest/kit/recipe.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { MIB } from "../../system/quantity.ts";
import { run } from "../../system/run.ts";
import { ImageRefused, type ImportJob } from "../job.ts";
import { debugfs, E2FS_ENV, listFolders, quoted, word } from "./debugfs.ts";
import { BATCHES_FOLDER, type Batch, stageFiles } from "./stage.ts";
import type { Folder, Inode } from "./tree.ts";

const BLOCK_BYTES = 4096;
const INODE_BYTES = 256;
const GROUP_BYTES = 128 * MIB;
const MAX_INODES_PER_GROUP = 32768;
/** Free space for the first boot's writes, should the disk be no larger than the image. */
const SPARE = { bytes: 16 * MIB, inodes: 1024 };
const ROOT_INODE = 2;
const TYPE_BITS = { fifo: 0o1, char: 0o2, folder: 0o4, block: 0o6, file: 0o10, symlink: 0o12 };
/** SELinux labels and overlayfs attributes describe the machine that built the image. */
const KEPT_XATTRS = /^(user\.(?!overlay\.)|trusted\.(?!overlay\.)|security\.(?!selinux$)|system\.posix_acl_)/;
/** A new file is all zeros already. */
const STAY_SPARSE = ["nodiscard", "lazy_itable_init=1", "lazy_journal_init=1"];
const FOLDERS_LISTED_AT_ONCE = 200;
const MAX_TIME = 2 ** 31 - 1;

/** Returns the size of `job.target`. The same tree and `uuid` give the same bytes. `scratch` is the caller's to remove. */
export async function writeExt4(root: Folder, uuid: string, scratch: string, job: ImportJob): Promise<number> {
  const stage = join(scratch, "stage");
  const batches = await stageFiles(root, stage, job.signal).catch((error) => {
    if (!hasCode(error, "ENAMETOOLONG")) throw error;
    throw new ImageRefused("its folders are nested too deeply; build the image with shorter paths");
  });
  const { sizeBytes, inodes, journalMiB } = geometry(root, batches);
  await writeFile(job.target, "");
  await run(
    "mke2fs",
    [
      "-q",
      "-t",
      "ext4",
      "-T",
      "default",
      "-L",
      "root",
      "-U",
      uuid,
      "-m",
      "1",
      "-b",
      `${BLOCK_BYTES}`,
      "-I",
      `${INODE_BYTES}`,
      "-N",
      `${inodes}`,
      "-J",
      `size=${journalMiB}`,
      "-O",
      `none,${RECIPE.starter.features.join(",")}`,
      "-E",
      [...STAY_SPARSE, "no_copy_xattrs", `hash_seed=${uuid}`].join(","),
      "-d",
      stage,
      job.target,
      `${sizeBytes / MIB}M`,
    ],
    { env: E2FS_ENV, signal: job.signal },
  );
  const numbers = await numberInodes(root, batches, job);
  if (batches.length > 0) await mergeBatches(batches, numbers, scratch, job);
  await addSpecialFiles(numbers, scratch, job);
  await debugfs(job.target, attributeCommands(numbers, scratch), scratch, job.signal);
  await run("e2fsck", ["-f", "-n", job.target], { signal: job.signal });
  return sizeBytes;
}

function geometry(root: Folder, batches: Batch[]): { sizeBytes: number; inodes: number; journalMiB: number } {
  const visited = new Set<Inode>([root]);
  let blocks = 0;
  let names = 0;
  for (const inode of visited) {
    if (inode.xattrs.length > 0) blocks += 1;
    if (inode.type === "file") blocks += Math.ceil(inode.size / BLOCK_BYTES);
    if (inode.type !== "folder") continue;
    blocks += 1;
    for (const [name, entry] of inode.entries) {
      blocks += (name.length + 12) / (BLOCK_BYTES - 280);
      // mke2fs copies a link with several names once for each, and a short one fits in its inode.
      if (entry.inode.type === "symlink" && entry.inode.target.length >= 60) blocks += 1;
      names += 1;
      visited.add(entry.inode);
    }
  }
  // A batch takes space until it is removed, and the folder that gets its names is left with half-filled blocks.
  for (const batch of batches)
    blocks += 1 + (2 * batch.names.reduce((sum, name) => sum + name.length + 12, 0)) / (BLOCK_BYTES - 280);
  const needed = names + batches.length + SPARE.inodes;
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

/** Inodes are named by number from here on, since debugfs can't be told every name. */
type Numbers = Map<number, Inode>;

/** Goes down a level at a time. A name that is in a batch is looked for there. */
async function numberInodes(root: Folder, batches: Batch[], { target, signal }: ImportJob): Promise<Numbers> {
  const numbers: Numbers = new Map([[ROOT_INODE, root]]);
  const listed = async (folders: number[]): Promise<Map<number, Map<string, number>>> =>
    listFolders(target, folders, signal);
  const batchesFolder =
    batches.length > 0 ? (await listed([ROOT_INODE])).get(ROOT_INODE)?.get(BATCHES_FOLDER) : undefined;
  const batchNumbers = batchesFolder ? (await listed([batchesFolder])).get(batchesFolder) : undefined;
  // Each entry holds some of a folder's names: the folder itself, or a batch.
  let level: [number, Folder][] = [
    [ROOT_INODE, root],
    ...batches.map(({ folder }, index): [number, Folder] => [batchNumbers?.get(`${index}`) ?? 0, folder]),
  ];
  while (level.length > 0) {
    const below: typeof level = [];
    for (let start = 0; start < level.length; start += FOLDERS_LISTED_AT_ONCE) {
      const part = level.slice(start, start + FOLDERS_LISTED_AT_ONCE);
      const listings = await listed(part.map(([number]) => number));
      for (const [number, folder] of part) {
        for (const [name, child] of listings.get(number) ?? []) {
          const inode = folder.entries.get(name)?.inode;
          if (!inode) continue;
          numbers.set(child, inode);
          if (inode.type === "folder") below.push([child, inode]);
        }
      }
    }
    level = below;
  }
  requireAllCopied(numbers);
  return numbers;
}

function requireAllCopied(numbers: Numbers): void {
  const copied = new Set(numbers.values());
  for (const folder of copied) {
    if (folder.type !== "folder") continue;
    for (const [name, { inode }] of folder.entries) {
      if (!copied.has(inode) && !("device" in inode))
        throw new Error(`mke2fs left out a file named ${JSON.stringify(name)}`);
    }
  }
}

/** Links each batch's names into their folder, and removes the batches. */
async function mergeBatches(batches: Batch[], numbers: Numbers, scratch: string, job: ImportJob): Promise<void> {
  const wide = new Set<Inode>(batches.map(({ folder }) => folder));
  const numberOf = new Map<Inode, number>();
  for (const [number, inode] of numbers) if (wide.has(inode)) numberOf.set(inode, number);
  // A freed inode stays in the table, so it must not keep the times of the staged folder.
  const free = (path: string): string[] => [
    ...["atime", "ctime", "mtime"].map((field) => `sif ${path} ${field} @0`),
    `sif ${path} links_count 0`,
    `kill_file ${path}`,
  ];
  function* commands(): Generator<string[]> {
    for (const [index, { folder, names }] of batches.entries()) {
      const batch = `/${BATCHES_FOLDER}/${index}`;
      // Given a folder to link into, debugfs does not first search it for the name.
      yield [
        `cd <${numberOf.get(folder)}>`,
        ...names.map((name) => `ln ${quoted(`${batch}/${name}`)} .`),
        ...free(batch),
      ];
    }
    yield ["cd /", ...free(`/${BATCHES_FOLDER}`), `unlink /${BATCHES_FOLDER}`];
  }
  // With an index, adding a name to a folder takes the same time however wide it is.
  await repair(["-D"], job);
  await debugfs(job.target, commands(), scratch, job.signal);
  // Folders that were in a batch still name it as their parent, and debugfs keeps no counts of links or blocks.
  await repair([], job);
}

async function repair(options: string[], { target, signal }: ImportJob): Promise<void> {
  const env = { ...E2FS_ENV, E2FSCK_TIME: E2FS_ENV.E2FSPROGS_FAKE_TIME };
  await run("e2fsck", ["-f", "-y", ...options, target], { env, signal }).catch((error) => {
    // Exit status 1 means that e2fsck changed something, and left nothing wrong.
    if (!messageOf(error).includes("(exit 1)")) throw error;
  });
}

/** mke2fs could copy devices only from real ones, which take root to make. */
async function addSpecialFiles(numbers: Numbers, scratch: string, { target, signal }: ImportJob): Promise<void> {
  const holders = new Map<number, Folder>();
  const commands: string[][] = [];
  for (const [number, folder] of numbers) {
    if (folder.type !== "folder") continue;
    for (const [name, { inode }] of folder.entries) {
      if (!("device" in inode)) continue;
      const kind = inode.type === "fifo" ? "p" : `${inode.type[0]} ${inode.device.join(" ")}`;
      commands.push([`cd <${number}>`, `mknod ${word(name)} ${kind}`]);
      holders.set(number, folder);
    }
  }
  if (holders.size === 0) return;
  await debugfs(target, commands, scratch, signal);
  for (const [number, listing] of await listFolders(target, [...holders.keys()], signal)) {
    for (const [name, child] of listing) {
      const inode = holders.get(number)?.entries.get(name)?.inode;
      if (inode) numbers.set(child, inode);
    }
  }
}

function* attributeCommands(numbers: Numbers, scratch: string): Generator<string[]> {
  for (const [number, { type, mode, uid, gid, mtime, xattrs }] of numbers) {
    const time = `@${Math.min(Math.max(mtime || 0, 0), MAX_TIME)}`;
    const fields = { mode: (TYPE_BITS[type] << 12) | mode, uid, gid, atime: time, ctime: time, mtime: time };
    yield Object.entries(fields).map(([field, value]) => `sif <${number}> ${field} ${value}`);
    for (const [index, [name, value]] of xattrs.filter(([name]) => KEPT_XATTRS.test(name)).entries()) {
      const file = `xattr-${number}-${index}`;
      writeFileSync(join(scratch, file), value, "latin1");
      yield [`ea_set -f ${file} <${number}> ${word(name)}`];
    }
  }
}
