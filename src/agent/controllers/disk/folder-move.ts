// A control plane's data goes from host to host as a tar archive.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chown, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { addAbortSignal, type Readable, type Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import type { AgentAddress } from "../../../api/v1alpha1/fields.ts";
import { type DiskRecord, FOLDER_PARTS, writeRecord } from "../../../image/disk-record.ts";
import { flush, flushTree, removeTree } from "../../../system/files.ts";
import type { Home } from "../../../system/home.ts";
import { requireProgram } from "../../../system/run.ts";
import { openPeer } from "../../peers.ts";
import type { Job } from "./job.ts";

export interface Folder {
  folder: string;
  record: DiskRecord;
}

interface Tar {
  input: Writable;
  output: Readable;
  ended: Promise<void>;
}

/** `argv` may begin with options for setpriv. */
function startTar(argv: string[], { folder }: Folder, signal: AbortSignal): Tar {
  const cwd = join(folder, FOLDER_PARTS.data);
  const child = spawn(requireProgram("setpriv"), ["--pdeathsig=KILL", ...argv], { cwd, signal });
  const ended = Promise.all([once(child, "close"), text(child.stderr)]).then(([[status], complaint]) => {
    if (status !== 0) throw new Error(`tar failed: ${complaint.trim().split("\n")[0]}`);
  });
  ended.catch(() => {});
  return { input: child.stdin, output: child.stdout, ended };
}

/** Call it only while no process uses the data. The gzip trailer is what tells the other host that it has all. */
export function packData(folder: Folder, signal: AbortSignal): Readable {
  const { output, ended } = startTar([requireProgram("tar"), "--create", "--sparse", "."], folder, signal);
  const packed = createGzip({ level: 1 });
  output.pipe(packed, { end: false });
  ended.then(
    () => packed.end(),
    (error) => packed.destroy(error),
  );
  return packed;
}

/** Replaces the data with another host's. The record is written last. */
export async function fetchData(
  home: Home,
  target: Folder,
  { move, from }: { move: string; from: AgentAddress },
  { signal }: Job,
): Promise<void> {
  const { folder, record } = target;
  const data = join(folder, FOLDER_PARTS.data);
  const { user } = record;
  if (!user) throw new Error(`Disk "${record.name}" is not a folder on this host`);
  await removeTree(data);
  await mkdir(data, { mode: 0o700 });
  await chown(data, user, user);
  const route = { what: "disks", name: record.name, part: FOLDER_PARTS.data } as const;
  const packed = addAbortSignal(signal, await openPeer(home, from, route));
  // The folder's own user unpacks what another host sent. The capability lets that user reach the tree's tar.
  const asUser = [
    `--reuid=${user}`,
    `--regid=${user}`,
    "--clear-groups",
    "--inh-caps=+dac_read_search",
    "--ambient-caps=+dac_read_search",
  ];
  const { input, ended } = startTar([...asUser, requireProgram("tar"), "--extract"], target, signal);
  const [copy, unpacking] = await Promise.allSettled([pipeline(packed, createGunzip(), input), ended]);
  for (const result of [unpacking, copy]) if (result.status === "rejected") throw result.reason;
  await flushTree(data);
  await flush(folder);
  await writeRecord(folder, { ...record, move });
}
