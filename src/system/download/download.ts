// The one downloader, for programs, images and assets. It retries, resumes, reports progress and enforces a size limit.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { STATUS_CODES } from "node:http";
import { fileURLToPath } from "node:url";
import { backoffMs, sleep, systemClock } from "../clock.ts";
import { hasCode, isDiskFull, messageOf, unlessMissing } from "../errors.ts";
import { readJson, removeTree, writeAtomic } from "../files.ts";
import type { Meter } from "../meter.ts";
import { formatBytes } from "../quantity.ts";
import { appendSparse } from "../sparse-file.ts";
import { DownloadRefused, headerOf, httpGet, type Response, shownURL } from "./http-get.ts";

/** An attempt that gets further than all before it does not count. */
const MAX_FRUITLESS_ATTEMPTS = 5;
const TRANSIENT_STATUSES = [408, 421, 423, 425, 429];
const DEFAULT_STALL_MS = 60_000;
const DEFAULT_RETRY_MS = 250;

export interface Download {
  /** http or https. A file URL, which only a local package mirror can have, is copied. */
  url: URL;
  path: string;
  /** The caller checks the result against a checksum or a signature. */
  verified: boolean;
  maxBytes: number;
  onProgress?: Meter;
  signal?: AbortSignal;
  /** How long the server may send nothing. */
  stallMs?: number;
  /** The pause before the first retry. */
  retryMs?: number;
}

/** Kept beside a partial download, to tell whether the server still has the same file. */
interface Origin {
  /** A digest, since the URL may hold secrets. */
  url: string;
  validator?: string;
  totalBytes?: number;
}

export class TooLarge extends DownloadRefused {}

/**
 * Fetches the file, or the rest of it. Resolves to whether it was pieced together from several responses.
 * What arrived before a failure stays for the next call, until `discardDownload`.
 */
export async function download(wanted: Download): Promise<{ resumed: boolean }> {
  const { url, path, signal, stallMs = DEFAULT_STALL_MS, retryMs = DEFAULT_RETRY_MS } = wanted;
  if (url.protocol === "file:") return copyLocalFile(wanted);
  let furthest = await lengthOf(path);
  let fruitless = 0;
  for (;;) {
    try {
      return await fetchRest(wanted, stallMs);
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof DownloadRefused || isDiskFull(error)) throw error;
      const length = await lengthOf(path);
      fruitless = length > furthest ? 0 : fruitless + 1;
      furthest = Math.max(furthest, length);
      if (fruitless === MAX_FRUITLESS_ATTEMPTS) {
        throw new Error(`can't download ${shownURL(url)}: ${reasonOf(error, stallMs)}`);
      }
      await sleep(systemClock, backoffMs(fruitless, retryMs, stallMs), signal);
    }
  }
}

export async function discardDownload(path: string): Promise<void> {
  await removeTree(path);
  await removeTree(originFile(path));
}

async function fetchRest(wanted: Download, stallMs: number): Promise<{ resumed: boolean }> {
  const { url, path, verified, signal } = wanted;
  const digest = createHash("sha256").update(url.href).digest("hex");
  const known = await readJson<Origin>(originFile(path));
  const resumable = known?.url === digest && (known.validator !== undefined || verified);
  // A whole file asks for its last byte again, which shows whether it is still current.
  const offset = resumable ? Math.min(await lengthOf(path), (known.totalBytes ?? Infinity) - 1) : 0;
  const headers: Record<string, string> = {};
  if (offset > 0) headers.range = `bytes=${offset}-`;
  if (offset > 0 && known?.validator) headers["if-range"] = known.validator;

  const response = await httpGet(url, { headers, signal, stallMs, allowDowngrade: verified });
  try {
    const resumed = offset > 0 && [206, 412, 416].includes(response.statusCode);
    if (resumed && !continues(response, offset, known)) {
      response.discard();
      await discardDownload(path);
      return await fetchRest(wanted, stallMs);
    }
    if (!resumed && response.statusCode !== 200) throw failureOf(url, response.statusCode);
    const totalBytes = resumed
      ? rangeOf(response).totalBytes
      : Number(headerOf(response, "content-length")) || undefined;
    requireWithinLimit(wanted, totalBytes ?? 0);
    if (!resumed) {
      await discardDownload(path);
      const origin: Origin = { url: digest, validator: validatorOf(response), totalBytes };
      await writeAtomic(originFile(path), JSON.stringify(origin));
    }
    await appendSparse(path, resumed ? offset : 0, response.body, (length) => {
      requireWithinLimit(wanted, length);
      wanted.onProgress?.(length, totalBytes);
    });
    if (totalBytes && (await lengthOf(path)) !== totalBytes) throw new Error("the server sent only part of it");
    return { resumed };
  } finally {
    response.discard();
  }
}

async function copyLocalFile(wanted: Download): Promise<{ resumed: boolean }> {
  const source = fileURLToPath(wanted.url);
  const found = await unlessMissing(stat(source));
  if (!found) throw new DownloadRefused(`${source} does not exist`);
  await appendSparse(wanted.path, 0, createReadStream(source, { signal: wanted.signal }), (length) => {
    requireWithinLimit(wanted, length);
    wanted.onProgress?.(length, found.size);
  });
  return { resumed: false };
}

function requireWithinLimit({ url, maxBytes }: Download, bytes: number): void {
  if (bytes > maxBytes) throw new TooLarge(`${shownURL(url)} is larger than ${formatBytes(maxBytes)}`);
}

/** Some servers honour Range and ignore If-Range, so the answer is checked too. */
function continues(response: Response, offset: number, known: Origin | undefined): boolean {
  const { start, totalBytes } = rangeOf(response);
  const sameSize = known?.totalBytes === undefined || totalBytes === known.totalBytes;
  const sameVersion = [undefined, known?.validator].includes(validatorOf(response));
  return response.statusCode === 206 && start === offset && sameSize && sameVersion;
}

function rangeOf(response: Response): { start: number; totalBytes?: number } {
  const [, start, total] = /^bytes (\d+)-\d+\/(\d+|\*)$/.exec(headerOf(response, "content-range") ?? "") ?? [];
  return { start: Number(start), totalBytes: Number(total) || undefined };
}

/** If-Range takes no weak ETag. */
function validatorOf(response: Response): string | undefined {
  const etag = headerOf(response, "etag");
  return etag && !etag.startsWith("W/") ? etag : headerOf(response, "last-modified");
}

function failureOf(url: URL, status: number): Error {
  const answer = `HTTP ${status} ${STATUS_CODES[status] ?? ""}`.trim();
  if (status >= 500 || TRANSIENT_STATUSES.includes(status)) return new Error(answer);
  const fix = [401, 403].includes(status)
    ? "check its credentials, and that the link has not expired"
    : "check the URL";
  return new DownloadRefused(`${shownURL(url)} answers ${answer}; ${fix}`);
}

function reasonOf(error: unknown, stallMs: number): string {
  if (hasCode(error, "ECONNRESET", "UND_ERR_SOCKET", "UND_ERR_RES_CONTENT_LENGTH_MISMATCH")) {
    return "the connection was cut";
  }
  if (hasCode(error, "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT")) {
    return `nothing arrived for ${stallMs / 1000} s`;
  }
  return messageOf(error);
}

function originFile(path: string): string {
  return `${path}.json`;
}

async function lengthOf(path: string): Promise<number> {
  return (await unlessMissing(stat(path)))?.size ?? 0;
}
