import { createHash, randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import {
  chmod,
  type FileHandle,
  link,
  lstat,
  mkdir,
  open,
  readdir,
  readFile,
  readlink,
  rename,
  rm,
  stat,
  symlink,
} from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { hasCode, unlessMissing } from "./errors.ts";
import { run } from "./run.ts";

/** Only a missing path is false. A path that can't be examined rejects. */
export async function exists(path: string): Promise<boolean> {
  return (await unlessMissing(lstat(path))) !== undefined;
}

export function readText(path: string): Promise<string | undefined> {
  return unlessMissing(readFile(path, "utf8"));
}

export async function readJson<T>(path: string): Promise<T | undefined> {
  const text = await readText(path);
  if (text === undefined) return undefined;
  try {
    return JSON.parse(text) as T;
  } catch {
    throw new Error(`${path} is damaged: it is not JSON`);
  }
}

export async function listFolder(path: string): Promise<string[]> {
  return (await unlessMissing(readdir(path))) ?? [];
}

export function removeTree(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

/** Flushes a file, or a folder's entries, to stable storage. */
export async function flush(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** Flushes every file and folder under `root`. */
export async function flushTree(root: string): Promise<void> {
  // Flushes that overlap share a journal commit.
  const limit = pLimit(16);
  await Promise.all((await filesAndFolders(root)).map((path) => limit(flush, path)));
}

/** Lets every user read all that is under `root` and only its owner write it, whatever the umask was. */
export async function makeReadable(root: string): Promise<void> {
  for (const path of await filesAndFolders(root)) await chmod(path, (await stat(path)).mode & 0o100 ? 0o755 : 0o644);
}

async function filesAndFolders(root: string): Promise<string[]> {
  const entries = await readdir(root, { recursive: true, withFileTypes: true });
  const real = entries.filter((entry) => entry.isFile() || entry.isDirectory());
  return [root, ...real.map((entry) => join(entry.parentPath, entry.name))];
}

export const PARTIAL_SUFFIX = /\.partial-[0-9a-f]+$/;

/**
 * Has `make` build a file or folder beside `path`, then moves it into place, so that neither a
 * crash nor a power cut leaves `path` half made. The files inside a folder are `make`'s to flush.
 */
export async function publish(path: string, make: (partial: string) => Promise<unknown>): Promise<void> {
  const partial = partialName(path);
  try {
    await make(partial);
    await flush(partial);
    await rename(partial, path);
    await flush(dirname(path));
  } finally {
    await removeTree(partial);
  }
}

/** Removes a folder in such a way that a crash never leaves a part of it under its own name. */
export async function unpublish(path: string): Promise<void> {
  const partial = partialName(path);
  await rename(path, partial);
  await removeTree(partial);
}

export function partialName(path: string): string {
  return `${path.replace(PARTIAL_SUFFIX, "")}.partial-${randomBytes(4).toString("hex")}`;
}

/** Points a symbolic link at `target` in one step, whether or not it exists. */
export async function replaceSymlink(path: string, target: string): Promise<void> {
  if ((await unlessMissing(readlink(path))) === target) return;
  const partial = partialName(path);
  await symlink(target, partial);
  await rename(partial, path);
  await flush(dirname(path));
}

export function writeAtomic(path: string, data: string | Buffer, mode = 0o600): Promise<void> {
  return publish(path, async (partial) => {
    const handle = await open(partial, "wx", mode);
    await handle.writeFile(data).finally(() => handle.close());
  });
}

/** Copies by reflink where the filesystem has them, and keeps holes where it does not. */
export async function copySparse(from: string, to: string): Promise<void> {
  await run("cp", ["--reflink=auto", "--sparse=always", "--", from, to]);
}

export async function linkOrCopy(from: string, to: string): Promise<void> {
  try {
    await link(from, to);
  } catch (error) {
    if (!hasCode(error, "EXDEV", "EPERM", "EMLINK")) throw error;
    await copySparse(from, to);
    await chmod(to, (await stat(from)).mode & 0o777);
    await flush(to);
  }
}

export function sha256File(path: string, signal?: AbortSignal): Promise<string> {
  return hashFile(path, "sha256", signal);
}

export async function hashFile(
  path: string,
  algorithm: "sha256" | "sha512",
  signal?: AbortSignal,
  onRead?: (bytes: number) => void,
): Promise<string> {
  const hash = createHash(algorithm);
  const input = createReadStream(path, { highWaterMark: 1 << 20, signal });
  for await (const chunk of input) {
    hash.update(chunk);
    onRead?.(input.bytesRead);
  }
  return hash.digest("hex");
}

/** The file is unlinked before it is written, so nothing is left behind however this process ends. */
export async function namelessFile(folder: string, contents: string | Buffer = ""): Promise<FileHandle> {
  const path = join(folder, `hearth.partial-${randomBytes(8).toString("hex")}`);
  const file = await open(path, "wx+", 0o600);
  await rm(path);
  await file.writeFile(contents);
  return file;
}

/** A path by which this process's children can open a file that it has open. */
export function pathOf({ fd }: FileHandle): string {
  return `/proc/${process.pid}/fd/${fd}`;
}

/** Lends `use` a private folder in `parent`. Its name marks it as partial, so one that a crash leaves is cleared later. */
export async function inScratch<T>(parent: string, use: (folder: string) => Promise<T>): Promise<T> {
  const folder = join(parent, `work.partial-${randomBytes(4).toString("hex")}`);
  await mkdir(folder, { mode: 0o700 });
  return use(folder).finally(() => removeTree(folder));
}

/** The unit in which stat counts a file's blocks. */
export const BLOCK_BYTES = 512;

/** The space that a file takes, without its holes. One that is missing takes none. */
export async function allocatedBytes(file: string): Promise<number> {
  return ((await unlessMissing(stat(file)))?.blocks ?? 0) * BLOCK_BYTES;
}
