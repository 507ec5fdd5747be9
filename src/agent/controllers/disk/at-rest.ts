import { type RunOptions, requireProgram, run } from "../../../system/run.ts";

/** Runs qemu-img with the lock that a VMM takes on a disk's `data` file, so that it never reads a disk in use. */
export function runAtRest(data: string, args: string[], options: RunOptions): Promise<string> {
  const lock = ["--shared", "--nonblock", "--verbose", "--no-fork", data];
  return run("flock", [...lock, requireProgram("qemu-img"), ...args], options);
}
