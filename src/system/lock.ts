import { spawn } from "node:child_process";
import { once } from "node:events";
import { type FileHandle, open, stat } from "node:fs/promises";
import { unlessMissing } from "./errors.ts";
import { requireProgram } from "./run.ts";

const BUSY = 75;

/**
 * Runs `work` under an exclusive lock on `path`, calling `onWait` if another process holds it.
 * The kernel drops the lock when this process dies, so an interrupted holder blocks nobody.
 */
export async function withLock<T>(path: string, work: () => Promise<T>, onWait?: () => void): Promise<T> {
  for (;;) {
    const handle = await open(path, "a", 0o600);
    try {
      if (!(await flock(handle.fd, ["--nonblock"]))) {
        onWait?.();
        await flock(handle.fd, []);
      }
      // The previous holder may have removed the file, and a lock on a removed file excludes nobody.
      if ((await unlessMissing(stat(path)))?.ino === (await handle.stat()).ino) return await work();
    } finally {
      await handle.close();
    }
  }
}

/** Takes the lock unless another process has it. It lasts until the handle is closed or collected. */
export async function tryLock(path: string): Promise<FileHandle | undefined> {
  const handle = await open(path, "a", 0o600);
  if (await flock(handle.fd, ["--nonblock"])) return handle;
  await handle.close();
  return undefined;
}

/** Node has no flock(2). A lock belongs to the open file, so one that flock(1) takes stays with us. */
async function flock(fd: number, flags: string[]): Promise<boolean> {
  const args = [...flags, "--conflict-exit-code", String(BUSY), "3"];
  const child = spawn(requireProgram("flock"), args, { stdio: ["ignore", "ignore", "ignore", fd] });
  const [code] = await once(child, "exit");
  if (code !== 0 && code !== BUSY) throw new Error(`flock failed (exit ${code})`);
  return code === 0;
}
