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

export interface Unpacking {
  /** The folder that gets the files. */
  root: string;
  /** A folder for the downloads, which the caller removes. */
  work: string;
  /** Manuals and translations are always left out. Licences are kept. */
  exclude: Exclude;
  progress: Progress;
}

/** Downloads the packages, checks each against the index's hash, and unpacks them in order as they arrive. */
export async function unpackPackages(packages: Package[], { root, work, exclude, progress }: Unpacking): Promise<void> {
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

  const downloads = packages.map((each) => ({ sizeBytes: each.sizeBytes, path: limit(fetchPackage, each) }));
  const settled = Promise.all(downloads.map(({ path }) => path.catch((error) => failure.abort(error))));
  try {
    for (const { sizeBytes, path } of downloads) {
      await unpackDeb(await path, root, (file) => DOCUMENTATION.test(file) || exclude(file));
      await removeTree(await path);
      unpackedBytes += sizeBytes;
      if (downloadedBytes === totalBytes) showUnpacked(unpackedBytes, totalBytes);
    }
  } catch (error) {
    failure.abort(error);
    // Nothing may still be writing when the caller removes the folders.
    await settled;
    throw failure.signal.reason;
  }
}
