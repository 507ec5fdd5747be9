import { join } from "node:path";
import pLimit from "p-limit";
import { downloadVerified } from "../../system/download/verified.ts";
import { removeTree } from "../../system/files.ts";
import { meter } from "../../system/meter.ts";
import type { Progress } from "../../system/progress.ts";
import type { Package } from "./archive.ts";
import { type Exclude, unpackDeb } from "./deb.ts";

const PARALLEL_DOWNLOADS = 6;
const DOCUMENTATION =
  /^usr\/share\/(man|locale|info|lintian|bash-completion|zsh)\/|^usr\/share\/doc\/(?!.*\/copyright$)/;

interface Fetching {
  /** A folder for the downloads, which the caller removes. */
  work: string;
  progress: Progress;
}

export interface Unpacking extends Fetching {
  /** The folder that gets the files. */
  root: string;
  /** Manuals and translations are always left out. Licences are kept. */
  exclude: Exclude;
}

export function unpackPackages(packages: Package[], { root, exclude, ...fetching }: Unpacking): Promise<void> {
  return fetchPackages(packages, fetching, (deb) =>
    unpackDeb(deb, root, (file) => DOCUMENTATION.test(file) || exclude(file)),
  );
}

/**
 * Downloads the packages, checks each against the index's hash, and passes them to `unpack` in order as they arrive.
 * Each file is then removed, unless `unpack` has moved it.
 */
export async function fetchPackages(
  packages: Package[],
  { work, progress }: Fetching,
  unpack: (deb: string, each: Package) => Promise<void>,
): Promise<void> {
  const limit = pLimit(PARALLEL_DOWNLOADS);
  const failure = new AbortController();
  const totalBytes = packages.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  const showDownloaded = meter(`Downloading ${packages.length} Debian packages`, progress);
  const showUnpacked = meter(`Unpacking ${packages.length} Debian packages`, progress);
  let downloadedBytes = 0;
  let unpackedBytes = 0;

  async function fetchPackage({ name, url, sha256, sizeBytes }: Package): Promise<string> {
    const path = join(work, `${name}.deb`);
    let countedBytes = 0;
    const onProgress = (doneBytes: number): void => {
      downloadedBytes += doneBytes - countedBytes;
      countedBytes = doneBytes;
      showDownloaded(downloadedBytes, totalBytes);
    };
    failure.signal.throwIfAborted();
    await downloadVerified({ url, path, maxBytes: sizeBytes, onProgress, signal: failure.signal }, sha256);
    return path;
  }

  const downloads = packages.map((each) => ({ each, path: limit(fetchPackage, each) }));
  const settled = Promise.all(downloads.map(({ path }) => path.catch((error) => failure.abort(error))));
  try {
    for (const { each, path } of downloads) {
      await unpack(await path, each);
      await removeTree(await path);
      unpackedBytes += each.sizeBytes;
      if (downloadedBytes === totalBytes) showUnpacked(unpackedBytes, totalBytes);
    }
  } catch (error) {
    failure.abort(error);
    // Nothing may still be writing when the caller removes the folders.
    await settled;
    throw failure.signal.reason;
  }
}
