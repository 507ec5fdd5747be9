// A backup of format 1 is a gzipped tar of backup.json, etcd.db and the authority's keys. It holds no disks.

import { join } from "node:path";
import { isHostName } from "../../api/names.ts";
import { ETCD_FILE } from "../../protocol/backup/contents.ts";
import { Damaged } from "../../protocol/backup/records.ts";
import { readJson } from "../../system/files.ts";
import { run } from "../../system/run.ts";
import { readAt } from "../../system/sparse-file.ts";
import { AUTHORITY_FILES } from "../home/pki.ts";
import { MANIFEST_FILE, type Manifest } from "./archive.ts";

const GZIP = "1f8b";

export async function isGzip(path: string): Promise<boolean> {
  return (await readAt(path, 0, 2)).toString("hex") === GZIP;
}

export function isFormatOne(path: string): Promise<boolean> {
  return run("tar", ["--force-local", "--occurrence", "-tzf", path, MANIFEST_FILE]).then(
    () => true,
    () => false,
  );
}

export async function unpackFormatOne(path: string, into: string): Promise<Manifest> {
  const args = ["--force-local", "--no-same-owner", "-xzf", path, MANIFEST_FILE, ETCD_FILE, ...AUTHORITY_FILES];
  await run("tar", args, { cwd: into, endsWithCaller: true }).catch(() => {
    throw new Damaged("it is a gzip file that tar can't read; if you compressed a backup, gunzip it first");
  });
  const {
    version,
    hostName = "",
    createdAt = "",
  } = (await readJson<Manifest & { version: number }>(join(into, MANIFEST_FILE))) ?? {};
  if (version !== 1 || !isHostName(hostName)) throw new Damaged(`its ${MANIFEST_FILE} is not valid`);
  return { hostName, createdAt, hosts: [] };
}
