import { type FSWatcher, watch } from "node:fs";
import { constants, type FileHandle, open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { unlessMissing } from "../../system/errors.ts";

const CHUNK_BYTES = 64 * 1024;
const POLL_MS = 1000;

export interface LogOptions {
  /** Begin this far before the end of the current file. By default, at the start of the older one. */
  lastBytes?: number;
  /** Keep reading until this says to stop. */
  followWhile?: () => boolean;
  signal: AbortSignal;
}

/**
 * Reads a capped log, which is `path` and the older `path.1`. It reads only as fast as its consumer
 * does, so a slow one costs no memory and holds up nobody: it just misses what was rotated away.
 */
export async function* readLog(path: string, { lastBytes, followWhile, signal }: LogOptions): AsyncGenerator<Buffer> {
  const changes = followWhile && watchFolder(dirname(path), signal);
  let older = lastBytes === undefined ? await openLog(`${path}.1`) : undefined;
  let current = await openLog(path);
  let position = current && lastBytes !== undefined ? Math.max(0, (await current.stat()).size - lastBytes) : 0;
  try {
    if (older) yield* readFrom(older, 0);
    await older?.close();
    older = undefined;
    while (!signal.aborted) {
      const following = followWhile?.() ?? false;
      const latest = await unlessMissing(stat(path));
      const rotated = latest !== undefined && latest.ino !== (await current?.stat())?.ino;
      if (current) position = yield* readFrom(current, position);
      if (!following) return;
      if (rotated) {
        await current?.close();
        current = await openLog(path);
        position = 0;
      } else await changes?.next();
    }
  } finally {
    changes?.close();
    await Promise.all([older?.close(), current?.close()]);
  }
}

function openLog(path: string): Promise<FileHandle | undefined> {
  return unlessMissing(open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK));
}

async function* readFrom(file: FileHandle, start: number): AsyncGenerator<Buffer, number> {
  for (let position = start; ; ) {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, position);
    if (bytesRead === 0) return position;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/** `next` resolves at once if anything changed since the last call, and never takes longer than a poll. */
function watchFolder(folder: string, signal: AbortSignal): { next(): Promise<void>; close(): void } {
  let changed = false;
  let resolveNext = (): void => {};
  const notice = (): void => {
    changed = true;
    resolveNext();
  };
  const timer = setInterval(notice, POLL_MS);
  signal.addEventListener("abort", notice);
  let watcher: FSWatcher | undefined;
  try {
    watcher = watch(folder, notice).on("error", notice);
  } catch {
    // The folder is not there yet, or no inotify watch is free. Polling serves.
  }
  return {
    async next() {
      if (!changed) {
        await new Promise<void>((resolve) => {
          resolveNext = resolve;
        });
      }
      changed = false;
    },
    close() {
      clearInterval(timer);
      watcher?.close();
    },
  };
}
