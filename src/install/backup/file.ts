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
import { FORMAT_PREFIX, type Origin, readArchive } from "./archive.ts";
import { isFormatOne } from "./format-one.ts";

/** The backup that is about to be made. */
interface Planned {
  installation: string;
  withDisks: boolean;
}

/** Resolves to the file's path. A backup that lacks something does not replace an earlier one, but goes beside it. */
export async function saveToFile(
  file: string,
  planned: Planned,
  write: (output: Writable) => Promise<{ isComplete: boolean }>,
): Promise<string> {
  const target = await plainFilePath(file);
  const isTaken = Boolean((await unlessMissing(stat(target)))?.size);
  const objection = isTaken && (await whyNotReplace(target, planned));
  if (objection) throw new Error(`${file} ${objection}; choose another name`);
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

async function whyNotReplace(path: string, { installation, withDisks }: Planned): Promise<string | undefined> {
  if (!(await beginsAsBackup(path)))
    return (await isFormatOne(path)) ? undefined : "exists, and is not an earlier backup";
  const earlier = await readArchive(await fileOrigin(path), async (manifest) => manifest);
  if (earlier.installation !== installation) return "is a backup of another installation";
  return earlier.hosts.length > 0 && !withDisks ? "holds disks, which --no-disks would lose" : undefined;
}

async function beginsAsBackup(path: string): Promise<boolean> {
  return (await readAt(path, 0, FORMAT_PREFIX.length)).toString() === FORMAT_PREFIX;
}

export async function fileOrigin(file: string): Promise<Origin & { path: string }> {
  const path = resolve(file);
  if (!(await unlessMissing(stat(path)))?.isFile()) throw new Error(`there is no file ${path}`);
  return { name: file, path, read: () => createReadStream(path, { highWaterMark: 1 << 20 }) };
}
