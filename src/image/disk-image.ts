import { access, chmod, constants, mkdir, rename, stat } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { discardDownload, download, TooLarge } from "../system/download/download.ts";
import { DownloadRefused, parseURL } from "../system/download/http-get.ts";
import { hasCode } from "../system/errors.ts";
import { removeTree } from "../system/files.ts";
import { meter } from "../system/meter.ts";
import { run } from "../system/run.ts";
import { readAt } from "../system/sparse-file.ts";
import { type Checksum, digestOf, parseChecksum } from "./checksum.ts";
import { publishedChecksum } from "./checksum-list.ts";
import { inspect } from "./inspect.ts";
import { ImageRefused, type Imported, type ImportJob } from "./job.ts";
import { LIMITS, type Limits, requireWithin, tooLarge } from "./limits.ts";
import { compressionOf, refuseWebPage } from "./signatures.ts";
import { unpack } from "./unpack.ts";

export interface DiskSource {
  url?: string;
  path?: string;
  /** Of the file as it is published, before any unpacking. */
  sha256?: string;
  /** The URL of a list that has the checksum of the file at `url`. */
  checksums?: string;
}

/**
 * Makes the job's target from a qcow2 or raw disk, which may be compressed. A failure leaves no
 * target, and leaves in the work folder only a download that another attempt can take up.
 */
export async function importDiskImage(source: DiskSource, job: ImportJob, limits: Limits = LIMITS): Promise<Imported> {
  const published = join(job.work, "published");
  await mkdir(job.work, { recursive: true });
  try {
    await removeTree(job.target);
    await obtain(source, published, job, limits);
    const compression = compressionOf(await readAt(published, 0, 8));
    await (compression ? unpack(published, compression, job, limits) : rename(published, job.target));
    job.progress("Inspecting");
    const imported = await inspect(job, limits);
    await discardDownload(published);
    return imported;
  } catch (error) {
    await removeTree(job.target);
    if (error instanceof ImageRefused || source.url === undefined) await discardDownload(published);
    throw error;
  }
}

/** Every check is made on a copy of our own, which nobody can change afterwards. */
async function obtain(source: DiskSource, path: string, job: ImportJob, limits: Limits): Promise<void> {
  if ((source.url === undefined) === (source.path === undefined)) throw new ImageRefused("set either url or path");
  const fetchOnce = async (expected: Checksum | undefined): Promise<{ resumed: boolean; actual?: string }> => {
    let resumed = false;
    if (source.url === undefined) await copyFromHost(source.path ?? "", path, job, limits);
    else ({ resumed } = await downloadImage({ url: source.url, path, verified: expected !== undefined }, job, limits));
    refuseWebPage(await readAt(path, 0, 1024));
    return { resumed, actual: expected && (await digestOf(path, expected.algorithm, job)) };
  };
  const first = await expectedChecksum(source, job, limits);
  let { resumed, actual } = await fetchOnce(first);
  if (actual === first?.digest) return;
  // A distribution may have replaced its latest image, and its list, since the list was read.
  const expected = await expectedChecksum(source, job, limits);
  // A resumed download may mix two versions of the file. In both cases it is fetched once more from the start.
  if (actual !== expected?.digest && (resumed || expected?.digest !== first?.digest)) {
    await discardDownload(path);
    ({ actual } = await fetchOnce(expected));
  }
  if (actual === expected?.digest) return;
  throw new ImageRefused(
    source.checksums
      ? `the file has the checksum ${actual}, but the published one is ${expected?.digest}; the site may be in the middle of an update, so try again later`
      : `the file has SHA-256 ${actual}, but sha256 is ${expected?.digest}; give the checksum of this version of the file, before unpacking`,
  );
}

async function expectedChecksum(
  { url, sha256, checksums }: DiskSource,
  job: ImportJob,
  limits: Limits,
): Promise<Checksum | undefined> {
  if (sha256 !== undefined) return parseChecksum(sha256);
  return url && checksums ? publishedChecksum({ url, checksums }, job, limits) : undefined;
}

async function downloadImage(
  { url, path, verified }: { url: string; path: string; verified: boolean },
  { progress, signal }: ImportJob,
  { fileBytes, stallMs, retryMs }: Limits,
): Promise<{ resumed: boolean }> {
  try {
    return await download({
      url: parseURL(url, "the image's url"),
      path,
      verified,
      maxBytes: fileBytes,
      onProgress: meter("Downloading", progress),
      signal,
      stallMs,
      retryMs,
    });
  } catch (error) {
    if (error instanceof TooLarge) throw tooLarge("the file", fileBytes);
    throw error instanceof DownloadRefused ? new ImageRefused(error.message) : error;
  }
}

async function copyFromHost(from: string, to: string, job: ImportJob, limits: Limits): Promise<void> {
  if (!isAbsolute(from)) throw new ImageRefused(`path must be absolute, but is "${from}"`);
  try {
    const found = await stat(from);
    if (!found.isFile()) throw new ImageRefused(`${from} is not a regular file; name the image file itself`);
    requireWithin(limits.fileBytes, found.size, "the file");
    await access(from, constants.R_OK);
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) throw new ImageRefused(`${from} does not exist on this host; check path`);
    if (hasCode(error, "EACCES")) throw new ImageRefused(`${from} can't be read; let the user who runs hearth read it`);
    throw error;
  }
  job.progress("Copying");
  await discardDownload(to);
  await run("cp", ["--reflink=auto", "--sparse=always", "--", from, to], { signal: job.signal });
  await chmod(to, 0o600);
}
