// The lists of checksums that distributions publish beside their images.

import { DownloadRefused, parseURL, shownURL } from "../system/download/http-get.ts";
import { downloadText } from "../system/download/verified.ts";
import { MIB } from "../system/quantity.ts";
import type { Checksum } from "./checksum.ts";
import { ImageRefused, type ImportJob } from "./job.ts";
import type { Limits } from "./limits.ts";

const DIGEST = "(?<digest>[0-9a-f]{64}|[0-9a-f]{128})";
const GNU_LINE = new RegExp(`^${DIGEST} [ *]?(?:\\./)?(?<name>.+)$`, "i");
const BSD_LINE = new RegExp(`^SHA(?:256|512) ?\\((?<name>.+)\\) ?= ${DIGEST}$`, "i");
const DIGEST_ALONE = new RegExp(`^${DIGEST}$`, "i");

/** The checksum that the list at `checksums` now gives for the file at `url`. */
export async function publishedChecksum(
  { url, checksums }: { url: string; checksums: string },
  { work, signal, progress }: ImportJob,
  { stallMs, retryMs }: Limits,
): Promise<Checksum> {
  progress("Reading the published checksums");
  try {
    const list = parseURL(checksums, "the image's checksums");
    const file = parseURL(url, "the image's url").pathname.replace(/.*\//, "");
    const text = await downloadText({ url: list, verified: false, maxBytes: MIB, signal, stallMs, retryMs }, work);
    const [digest, other] = digestsFor(text, file);
    if (!digest) throw new ImageRefused(`${shownURL(list)} has no SHA-256 or SHA-512 for ${file}; check both URLs`);
    if (other) throw new ImageRefused(`${shownURL(list)} has several checksums for ${file}; set sha256 instead`);
    return { algorithm: digest.length === 64 ? "sha256" : "sha512", digest };
  } catch (error) {
    throw error instanceof DownloadRefused ? new ImageRefused(error.message) : error;
  }
}

/** The different digests of the strongest kind. Comments and the lines of a PGP signature match no pattern. */
function digestsFor(text: string, file: string): string[] {
  if (DIGEST_ALONE.test(text.trim())) return [text.trim().toLowerCase()];
  const digests = text.split("\n").flatMap((line) => {
    const { name = "", digest } = (GNU_LINE.exec(line.trim()) ?? BSD_LINE.exec(line.trim()))?.groups ?? {};
    return digest && [name, encodeURI(name), encodeURIComponent(name)].includes(file) ? digest.toLowerCase() : [];
  });
  const longest = Math.max(...digests.map(({ length }) => length));
  return [...new Set(digests.filter(({ length }) => length === longest))];
}
