// Downloads that end whole and checked, or leave nothing.
import { readFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { inScratch, sha256File } from "../files.ts";
import { type Download, discardDownload, download } from "./download.ts";
import { DownloadRefused, shownURL } from "./http-get.ts";

export class ChecksumMismatch extends DownloadRefused {
  readonly actual: string;

  constructor(url: URL, actual: string, expected: string) {
    super(`${shownURL(url)} has SHA-256 ${actual}, but should have ${expected}`);
    this.actual = actual;
  }
}

/** Puts the file at `path`, with mode 0600, if it has this SHA-256. The caller sees to it that a crash is cleared up. */
export async function downloadVerified(wanted: Omit<Download, "verified">, sha256: string): Promise<void> {
  const attempt = { ...wanted, path: `${wanted.path}.download`, verified: true };
  try {
    const { resumed } = await download(attempt);
    let actual = await sha256File(attempt.path, wanted.signal);
    // The pieces may be of different versions of the file.
    if (actual !== sha256 && resumed) {
      await discardDownload(attempt.path);
      await download(attempt);
      actual = await sha256File(attempt.path, wanted.signal);
    }
    if (actual !== sha256) throw new ChecksumMismatch(wanted.url, actual, sha256);
    await rename(attempt.path, wanted.path);
  } finally {
    await discardDownload(attempt.path);
  }
}

/** The text of a small file, such as a list of checksums. It passes through a scratch folder in `folder`. */
export function downloadText(wanted: Omit<Download, "path">, folder: string): Promise<string> {
  return inScratch(folder, async (scratch) => {
    const path = join(scratch, "download");
    await download({ ...wanted, path });
    return readFile(path, "utf8");
  });
}
