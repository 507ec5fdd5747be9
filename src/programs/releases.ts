// Downloads from the makers' release pages, each of which publishes a SHA-256 beside the file.

import { createReadStream, createWriteStream } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { basename, dirname, join, normalize } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract } from "tar-stream";
import { ARCHITECTURE } from "../system/architecture.ts";
import { parseURL, shownURL } from "../system/download/http-get.ts";
import { downloadText, downloadVerified } from "../system/download/verified.ts";
import { meter } from "../system/meter.ts";
import type { Progress } from "../system/progress.ts";
import { GIB, MIB } from "../system/quantity.ts";
import { RELEASES, type Wanted } from "./catalog.ts";

/** Fetches Kubernetes' programs into `work`. Returns the folder that holds them. */
export async function fetchFromReleases({ names, minor }: Wanted, work: string, progress: Progress): Promise<string> {
  const folder = join(work, "releases");
  await mkdir(folder, { recursive: true });
  const base = baseURL("HEARTH_KUBERNETES_RELEASES", "https://dl.k8s.io/release");
  for (const name of names) {
    const path = join(folder, name);
    const url = new URL(`${RELEASES.kubernetes[minor]}/bin/linux/${ARCHITECTURE.go}/${name}`, base);
    if (name === "coredns") await fetchCoreDNS(path, progress);
    else await downloadRelease({ url, checksumSuffix: ".sha256", path, progress });
    await chmod(path, 0o755);
  }
  return folder;
}

async function fetchCoreDNS(path: string, progress: Progress): Promise<void> {
  const base = baseURL("HEARTH_COREDNS_RELEASES", "https://github.com/coredns/coredns/releases/download");
  const url = new URL(`v${RELEASES.coredns}/coredns_${RELEASES.coredns}_linux_${ARCHITECTURE.go}.tgz`, base);
  await downloadRelease({ url, checksumSuffix: ".sha256", path: `${path}.tgz`, progress });
  await extractFiles(`${path}.tgz`, new Map([["coredns", path]]));
}

export function baseURL(setting: string, fallback: string): URL {
  return parseURL((process.env[setting] || fallback).replace(/\/*$/, "/"), setting);
}

interface ReleaseFile {
  url: URL;
  /** Added to the URL, this gives the file that holds the digest, alone or as a line of sha256sum's. */
  checksumSuffix: string;
  path: string;
  progress: Progress;
  signal?: AbortSignal;
}

export async function downloadRelease({ url, checksumSuffix, path, progress, signal }: ReleaseFile): Promise<void> {
  const name = basename(url.pathname);
  const checksumURL = new URL(name + checksumSuffix, url);
  const checksums = await downloadText({ url: checksumURL, verified: false, maxBytes: MIB, signal }, dirname(path));
  const sha256 = digestFor(name, checksums);
  if (!sha256) throw new Error(`${shownURL(checksumURL)} holds no SHA-256 for ${name}`);
  const onProgress = meter(`Downloading ${name}`, progress);
  await downloadVerified({ url, path, maxBytes: GIB, onProgress, signal }, sha256);
}

function digestFor(name: string, checksums: string): string | undefined {
  const lines = checksums.split("\n").map((line) => /^([0-9a-f]{64})(?:\s+\*?(\S+))?$/i.exec(line.trim()));
  return lines.find((line) => line && (line[2] ?? name) === name)?.[1]?.toLowerCase();
}

/** `targets` has a path for each wanted member. The tree, and with it tar, may not be there yet. */
export async function extractFiles(archive: string, targets: Map<string, string>): Promise<void> {
  const entries = extract();
  const feeding = pipeline(createReadStream(archive), createGunzip(), entries);
  // The loop below fails with the same error.
  feeding.catch(() => {});
  for await (const entry of entries) {
    const target = targets.get(normalize(entry.header.name));
    if (target) await pipeline(entry, createWriteStream(target));
    entry.resume();
  }
  await feeding;
}
