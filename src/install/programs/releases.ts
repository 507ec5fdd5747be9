import { chmod, mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Progress } from "../../system/progress.ts";
import { run } from "../../system/run.ts";
import { isEtcd, type ProgramName, RELEASES } from "./catalog.ts";
import { downloadVerified } from "./download.ts";

/** Fetches programs from their makers' release pages into `work`. Returns the folder that holds them. */
export async function fetchFromReleases(names: ProgramName[], work: string, progress: Progress): Promise<string> {
  const folder = join(work, "releases");
  await mkdir(folder, { recursive: true });
  if (names.some(isEtcd)) await fetchEtcd(folder, progress);
  for (const name of names.filter((name) => !isEtcd(name))) {
    const base = baseURL("HEARTH_KUBERNETES_RELEASES", "https://dl.k8s.io/release");
    const url = `${base}/${RELEASES.kubernetes}/bin/linux/amd64/${name}`;
    await downloadVerified(url, `${url}.sha256`, join(folder, name), progress);
    await chmod(join(folder, name), 0o755);
  }
  return folder;
}

async function fetchEtcd(folder: string, progress: Progress): Promise<void> {
  const base = `${baseURL("HEARTH_ETCD_RELEASES", "https://github.com/etcd-io/etcd/releases/download")}/${RELEASES.etcd}`;
  const name = `etcd-${RELEASES.etcd}-linux-amd64`;
  const archive = join(folder, `${name}.tar.gz`);
  await downloadVerified(`${base}/${name}.tar.gz`, `${base}/SHA256SUMS`, archive, progress);
  const members = [`${name}/etcd`, `${name}/etcdctl`];
  await run("tar", ["-xzf", archive, "-C", folder, "--no-same-owner", "--strip-components=1", ...members]);
}

export function baseURL(setting: string, fallback: string): string {
  return (process.env[setting] || fallback).replace(/\/+$/, "");
}
