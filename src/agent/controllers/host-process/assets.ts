import { chmod, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { unlessAborted } from "../../../system/abort.ts";
import { parseURL } from "../../../system/download/http-get.ts";
import { ChecksumMismatch, downloadVerified } from "../../../system/download/verified.ts";
import { messageOf } from "../../../system/errors.ts";
import { exists, listFolder, publish, removeTree } from "../../../system/files.ts";
import { GIB } from "../../../system/quantity.ts";

const MAX_BYTES = 4 * GIB;
/** How long a wrong checksum is remembered, so that retries don't download the same bytes again. */
const MISMATCH_MS = 600_000;

interface Asset {
  url: string;
  sha256: string;
}

export interface Assets {
  /** The path of a verified copy. There is one for each digest. */
  fetch(asset: Asset, signal: AbortSignal): Promise<string>;
  collect(wanted: string[]): Promise<void>;
}

export function createAssets(folder: string): Assets {
  const mismatches = new Map<string, Error>();
  const underWay = new Map<string, Promise<string>>();

  async function obtain({ url, sha256 }: Asset, signal: AbortSignal): Promise<string> {
    const path = join(folder, sha256);
    if (await exists(path)) return path;
    const known = mismatches.get(url + sha256);
    if (known) throw known;
    await mkdir(folder, { recursive: true });
    try {
      await publish(path, (partial) => downloadProgram({ url, sha256 }, partial, signal));
      return path;
    } catch (error) {
      if (!(error instanceof ChecksumMismatch)) {
        throw new Error(`spec.asset could not be downloaded: ${messageOf(error)}`);
      }
      const mismatch = new Error(`spec.asset has sha256 ${error.actual}, not ${sha256}`);
      mismatches.set(url + sha256, mismatch);
      setTimeout(() => mismatches.delete(url + sha256), MISMATCH_MS).unref();
      throw mismatch;
    }
  }

  return {
    async fetch({ url, sha256: digest }, signal) {
      const asset = { url, sha256: digest.toLowerCase() };
      const key = url + asset.sha256;
      // Whoever finds the same download under way waits for it, and tries for itself only if that one fails.
      for (let other = underWay.get(key); other; other = underWay.get(key)) {
        await unlessAborted(Promise.allSettled([other]), signal);
      }
      const own = obtain(asset, signal).finally(() => underWay.delete(key));
      underWay.set(key, own);
      return own;
    },

    async collect(wanted) {
      const keep = new Set(wanted.map((digest) => digest.toLowerCase()));
      for (const name of await listFolder(folder))
        if (!keep.has(name.slice(0, 64))) await removeTree(join(folder, name));
    },
  };
}

async function downloadProgram({ url, sha256 }: Asset, path: string, signal: AbortSignal): Promise<void> {
  await downloadVerified({ url: parseURL(url, "spec.asset.url"), path, maxBytes: MAX_BYTES, signal }, sha256);
  await chmod(path, 0o555);
}
