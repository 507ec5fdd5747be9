import { chainOf } from "../../../image/backing-chain.ts";
import { DATA_FILE, type DiskRecord } from "../../../image/disk-record.ts";
import { requireProgram, run } from "../../../system/run.ts";
import { readRemote } from "./remote.ts";

/** Writes a disk and its base as one qcow2. It takes the lock that a VMM takes, so it never copies a disk in use. */
export async function flatten(folder: string, record: DiskRecord, target: string, signal: AbortSignal): Promise<void> {
  if (record.endpoint) return readRemote(record.endpoint, target, signal);
  const lock = ["--shared", "--nonblock", "--verbose", "--no-fork", DATA_FILE];
  const convert = [requireProgram("qemu-img"), "convert", "-O", "qcow2", await chainOf(folder, record), target];
  await run("flock", [...lock, ...convert], { cwd: folder, signal });
}
