import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { type IncomingMessage, STATUS_CODES } from "node:http";
import { backoffMs, sleep, systemClock } from "../../system/clock.ts";
import { hasCode, messageOf, unlessMissing } from "../../system/errors.ts";
import { readJson, removeTree, writeAtomic } from "../../system/files.ts";
import { httpGet, shownURL } from "./http-get.ts";
import { ImageRefused, type ImportJob } from "./job.ts";
import { type Limits, requireWithin } from "./limits.ts";
import { type Meter, meter } from "./meter.ts";
import { appendSparse } from "./sparse-file.ts";

const FRUITLESS_ATTEMPTS = 3;
const PASSING_STATUSES = [408, 421, 423, 425, 429];

export interface Download {
  url: URL;
  path: string;
  /** The caller checks the result against a checksum. */
  verified: boolean;
}

/** Kept beside a download, to tell whether the server still has the file that it is the start of. */
interface Origin {
  /** A digest, since the URL may hold secrets. */
  url: string;
  validator?: string;
  totalBytes?: number;
}

/** Fetches the file, or the rest of it. Resolves to whether it was pieced together from several responses. */
export async function download(wanted: Download, job: ImportJob, limits: Limits): Promise<{ resumed: boolean }> {
  const show = meter("Downloading", job.progress);
  let furthest = await lengthOf(wanted.path);
  for (let fruitless = 0; ; ) {
    try {
      return await fetchRest(wanted, job.signal, limits, show);
    } catch (error) {
      job.signal.throwIfAborted();
      if (error instanceof ImageRefused) throw error;
      const length = await lengthOf(wanted.path);
      fruitless = length > furthest ? 0 : fruitless + 1;
      furthest = Math.max(furthest, length);
      if (fruitless === FRUITLESS_ATTEMPTS || hasCode(error, "ENOSPC", "EDQUOT")) {
        throw new Error(`can't download ${shownURL(wanted.url)}: ${reasonOf(error)}`);
      }
      await sleep(systemClock, backoffMs(fruitless, limits.retryMs, limits.stallMs), job.signal);
    }
  }
}

export async function discardDownload(path: string): Promise<void> {
  await removeTree(path);
  await removeTree(originFile(path));
}

async function fetchRest(
  wanted: Download,
  signal: AbortSignal,
  limits: Limits,
  show: Meter,
): Promise<{ resumed: boolean }> {
  const { url, path, verified } = wanted;
  const digest = createHash("sha256").update(url.href).digest("hex");
  const known = await readJson<Origin>(originFile(path));
  const resumable = known?.url === digest && (known.validator !== undefined || verified);
  // A whole file asks for its last byte again, which shows whether it is still current.
  const offset = resumable ? Math.min(await lengthOf(path), (known.totalBytes ?? Infinity) - 1) : 0;
  const headers =
    offset > 0 ? { range: `bytes=${offset}-`, ...(known?.validator && { "if-range": known.validator }) } : {};
  const response = await httpGet(url, { headers, signal, stallMs: limits.stallMs, allowDowngrade: verified });
  try {
    const resumed = offset > 0 && [206, 412, 416].includes(response.statusCode ?? 0);
    if (resumed && !continues(response, offset, known)) {
      response.destroy();
      await discardDownload(path);
      return await fetchRest(wanted, signal, limits, show);
    }
    if (!resumed && response.statusCode !== 200) throw failureOf(url, response.statusCode ?? 0);
    const totalBytes = resumed ? rangeOf(response).totalBytes : Number(response.headers["content-length"]) || undefined;
    requireWithin(limits.fileBytes, totalBytes ?? 0, "the file");
    if (!resumed) {
      await discardDownload(path);
      const origin: Origin = { url: digest, validator: validatorOf(response), totalBytes };
      await writeAtomic(originFile(path), JSON.stringify(origin));
    }
    await appendSparse(path, resumed ? offset : 0, response, (length) => {
      requireWithin(limits.fileBytes, length, "the file");
      show(length, totalBytes);
    });
    if (totalBytes && (await lengthOf(path)) !== totalBytes) throw new Error("the server sent only part of it");
    return { resumed };
  } finally {
    response.destroy();
  }
}

/** Some servers honour Range and ignore If-Range, so the answer is checked too. */
function continues(response: IncomingMessage, offset: number, known: Origin | undefined): boolean {
  const { start, totalBytes } = rangeOf(response);
  const sameSize = known?.totalBytes === undefined || totalBytes === known.totalBytes;
  const sameVersion = [undefined, known?.validator].includes(validatorOf(response));
  return response.statusCode === 206 && start === offset && sameSize && sameVersion;
}

function rangeOf({ headers }: IncomingMessage): { start: number; totalBytes?: number } {
  const [, start, total] = /^bytes (\d+)-\d+\/(\d+|\*)$/.exec(headers["content-range"] ?? "") ?? [];
  return { start: Number(start), totalBytes: Number(total) || undefined };
}

/** If-Range takes no weak ETag. */
function validatorOf({ headers }: IncomingMessage): string | undefined {
  return headers.etag && !headers.etag.startsWith("W/") ? headers.etag : headers["last-modified"];
}

function failureOf(url: URL, status: number): Error {
  const answer = `HTTP ${status} ${STATUS_CODES[status] ?? ""}`.trim();
  if (status >= 500 || PASSING_STATUSES.includes(status)) return new Error(answer);
  const mend = [401, 403].includes(status)
    ? "check its credentials, and that the link has not expired"
    : "check the URL";
  return new ImageRefused(`${shownURL(url)} answers ${answer}; ${mend}`);
}

function reasonOf(error: unknown): string {
  if (hasCode(error, "ECONNRESET")) return "the connection was cut";
  // A host with several addresses fails with one error for each, and no message of its own.
  return messageOf(error instanceof AggregateError ? error.errors[0] : error);
}

function originFile(path: string): string {
  return `${path}.json`;
}

async function lengthOf(path: string): Promise<number> {
  return (await unlessMissing(stat(path)))?.size ?? 0;
}
