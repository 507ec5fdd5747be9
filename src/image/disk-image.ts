import { access, chmod, constants, mkdir, rename, stat } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { discardDownload, download, TooLarge } from "../system/download/download.ts";
import { DownloadRefused, parseURL } from "../system/download/http-get.ts";
import { hasCode } from "../system/errors.ts";
import { removeTree } from "../system/files.ts";
import { meter } from "../system/meter.ts";
import { run } from "../system/run.ts";
import { readAt } from "../system/sparse-file.ts";
import { checksumOf, parseChecksum } from "./checksum.ts";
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
  const expected = source.sha256 === undefined ? undefined : parseChecksum(source.sha256);
  const fetchOnce = async (): Promise<{ resumed: boolean; actual?: string }> => {
    let resumed = false;
    if (source.url === undefined) await copyFromHost(source.path ?? "", path, job, limits);
    else ({ resumed } = await downloadImage({ url: source.url, path, verified: expected !== undefined }, job, limits));
    refuseWebPage(await readAt(path, 0, 1024));
    return { resumed, actual: expected && (await checksumOf(path, job)) };
  };
  let { resumed, actual } = await fetchOnce();
  // A resumed download may mix two versions of the file, so it is fetched once more from the start.
  if (actual !== expected && resumed) {
    await discardDownload(path);
    ({ actual } = await fetchOnce());
  }
  if (actual === expected) return;
  throw new ImageRefused(
    `the file has SHA-256 ${actual}, but sha256 is ${expected}; give the checksum of this version of the file, before unpacking`,
  );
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
