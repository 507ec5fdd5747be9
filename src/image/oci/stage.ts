// Lays a merged image out in a private folder, for mke2fs to copy.
//
// mke2fs reads through a whole folder for each name that it adds, so a folder of n names costs it n squared. A wide
// folder therefore gets only its first names here. The rest are staged in small batches, and linked into it afterwards.
import { linkSync, mkdirSync, renameSync, symlinkSync } from "node:fs";
import { setImmediate as yieldToEvents } from "node:timers/promises";
import type { Folder, Inode } from "./tree.ts";

/** At the top of the filesystem, until the batches are gone. No image has this name, since it is a whiteout's. */
export const BATCHES_FOLDER = ".wh..hearth";
const NAMES_STAGED_IN_PLACE = 1024;
const NAMES_PER_BATCH = 256;
const NAMES_BETWEEN_PAUSES = 1000;

/** Names that belong in `folder`, and are staged in the folder of BATCHES_FOLDER that is named by this batch's index. */
export interface Batch {
  folder: Folder;
  names: string[];
}

/**
 * Each name is made once, in a folder that this made, so no link is ever followed. The calls are synchronous, since a
 * trip through Node's thread pool costs more than each of them.
 */
export async function stageFiles(root: Folder, stage: string, signal: AbortSignal): Promise<Batch[]> {
  const batches: Batch[] = [];
  const under = (parent: Buffer, name: string): Buffer => Buffer.concat([parent, Buffer.from(`/${name}`, "latin1")]);
  const top = Buffer.from(stage);
  const shared = sharedFiles(root);
  let staged = 0;

  function batchFor(folder: Folder, name: string): Buffer {
    let batch = batches.at(-1);
    if (batch?.folder !== folder || batch.names.length === NAMES_PER_BATCH) {
      batch = { folder, names: [] };
      mkdirSync(under(top, `${BATCHES_FOLDER}/${batches.push(batch) - 1}`), { recursive: true, mode: 0o700 });
    }
    batch.names.push(name);
    return under(top, `${BATCHES_FOLDER}/${batches.length - 1}`);
  }

  /** mke2fs also searches all files that have several links for each one, so only real hard links get a second. */
  function stageFile(file: Inode & { type: "file" }, path: Buffer): void {
    if (shared.has(file)) linkSync(file.stored, path);
    else renameSync(file.stored, path);
  }

  const pending: [Folder, Buffer][] = [[root, top]];
  mkdirSync(top, { mode: 0o700 });
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [folder, path] = next;
    let inPlace = 0;
    for (const [name, { inode }] of folder.entries) {
      if ("device" in inode) continue;
      if (++staged % NAMES_BETWEEN_PAUSES === 0) await yieldToEvents(undefined, { signal });
      // debugfs can't be told a name with a line break, and mke2fs makes lost+found itself.
      const stays = inPlace++ < NAMES_STAGED_IN_PLACE || /[\r\n]|^lost\+found$/.test(name);
      const child = under(stays ? path : batchFor(folder, name), name);
      if (inode.type === "file") stageFile(inode, child);
      if (inode.type === "symlink") symlinkSync(Buffer.from(inode.target, "latin1"), child);
      if (inode.type !== "folder") continue;
      mkdirSync(child, { mode: 0o700 });
      pending.push([inode, child]);
    }
  }
  return batches;
}

/** The files that have several names. */
function sharedFiles(root: Folder): Set<Inode> {
  const visited = new Set<Inode>([root]);
  const shared = new Set<Inode>();
  for (const inode of visited) {
    if (inode.type !== "folder") continue;
    for (const entry of inode.entries.values()) (visited.has(entry.inode) ? shared : visited).add(entry.inode);
  }
  return shared;
}
