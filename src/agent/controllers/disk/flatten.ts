import { join } from "node:path";
import { chainOf } from "../../../image/backing-chain.ts";
import { DATA_FILE, type DiskRecord } from "../../../image/disk-record.ts";
import { runAtRest } from "./at-rest.ts";
import { readRemote } from "./remote.ts";

/** Writes a disk and its base as one qcow2. It refuses a disk in use. */
export async function flatten(folder: string, record: DiskRecord, target: string, signal: AbortSignal): Promise<void> {
  if (record.endpoint) return readRemote(record.endpoint, target, signal, join(folder, DATA_FILE));
  const convert = ["convert", "-O", "qcow2", await chainOf(folder, record), target];
  await runAtRest(DATA_FILE, convert, { cwd: folder, signal });
}
