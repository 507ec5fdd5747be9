// A backup in a file of its own.

import { createReadStream, createWriteStream } from "node:fs";
import { rename, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { plainFilePath } from "../../system/destination.ts";
import { unlessMissing } from "../../system/errors.ts";
import { flush, partialName, removeTree } from "../../system/files.ts";
import { removingIfKilled } from "../../system/janitor.ts";
import { readAt } from "../../system/sparse-file.ts";
import { FORMAT_PREFIX, type Origin } from "./archive.ts";
import { isFormatOne } from "./format-one.ts";

/** Resolves to the file's path. A backup that lacks something does not replace an earlier one, but goes beside it. */
export async function saveToFile(
  file: string,
  write: (output: Writable) => Promise<{ isComplete: boolean }>,
): Promise<string> {
  const target = await plainFilePath(file);
  const isTaken = Boolean((await unlessMissing(stat(target)))?.size);
  if (isTaken && !(await isBackup(target)))
    throw new Error(`${file} exists, and is not an earlier backup; choose another name`);
  const partial = partialName(target);
  return removingIfKilled(partial, async () => {
    const output = createWriteStream(partial, { flags: "wx", mode: 0o600, highWaterMark: 4 << 20, flush: true });
    const closed = finished(output);
    // A failed write is reported by the write itself.
    closed.catch(() => {});
    try {
      const { isComplete } = await write(output);
      output.end();
      await closed;
      const path = isComplete || !isTaken ? target : `${target}.incomplete`;
      await rename(partial, path);
      await flush(dirname(path));
      return path;
    } finally {
      output.destroy();
      await closed.catch(() => {});
      await removeTree(partial);
    }
  });
}

async function isBackup(path: string): Promise<boolean> {
  return (await readAt(path, 0, FORMAT_PREFIX.length)).toString() === FORMAT_PREFIX || isFormatOne(path);
}

export async function fileOrigin(file: string): Promise<Origin & { path: string }> {
  const path = resolve(file);
  if (!(await unlessMissing(stat(path)))?.isFile()) throw new Error(`there is no file ${path}`);
  return { name: file, path, read: () => createReadStream(path, { highWaterMark: 1 << 20 }) };
}
