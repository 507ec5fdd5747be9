import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { basename } from "node:path";
import { messageOf } from "../../system/errors.ts";
import { publish } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";

const ATTEMPTS = 3;
const STALL_MS = 60_000;

/**
 * Downloads `url` to `path` if its SHA-256 is the one at `checksumURL`, and otherwise leaves nothing.
 * That file holds either the digest alone, or sha256sum's lines for several files.
 */
export async function downloadVerified(
  url: string,
  checksumURL: string,
  path: string,
  progress: Progress,
  signal?: AbortSignal,
): Promise<void> {
  const name = basename(url);
  const expected = digestFor(name, await retrying(checksumURL, () => downloadText(checksumURL, signal)));
  if (!expected) throw new Error(`${checksumURL} holds no SHA-256 for ${name}`);
  await publish(path, async (partial) => {
    const actual = await retrying(url, () => downloadFile(url, partial, progress, signal));
    if (actual !== expected) throw new Error(`${url} has SHA-256 ${actual}, but its makers publish ${expected}`);
  });
}

function digestFor(name: string, checksums: string): string | undefined {
  const lines = checksums.split("\n").map((line) => /^([0-9a-f]{64})(?:\s+\*?(\S+))?$/i.exec(line.trim()));
  return lines.find((line) => line && (line[2] ?? name) === name)?.[1]?.toLowerCase();
}

async function retrying<T>(url: string, attempt: () => Promise<T>): Promise<T> {
  for (let count = 1; ; count++) {
    try {
      return await attempt();
    } catch (error) {
      // fetch says only "fetch failed", and keeps the reason in the cause.
      const reason = messageOf((error instanceof Error && error.cause) || error);
      if (count === ATTEMPTS) throw new Error(`can't download ${url}: ${reason}`);
    }
  }
}

async function downloadText(url: string, signal?: AbortSignal): Promise<string> {
  const chunks: Uint8Array[] = [];
  for await (const { chunk } of chunksOf(url, signal)) chunks.push(chunk);
  return Buffer.concat(chunks).toString();
}

/** Returns the SHA-256 of what it wrote. */
async function downloadFile(url: string, path: string, progress: Progress, signal?: AbortSignal): Promise<string> {
  const hash = createHash("sha256");
  const file = await open(path, "w");
  let bytes = 0;
  let shown = "";
  try {
    for await (const { chunk, totalBytes } of chunksOf(url, signal)) {
      hash.update(chunk);
      await file.writeFile(chunk);
      bytes += chunk.length;
      const step = `Downloading ${basename(url)}${totalBytes ? ` (${Math.floor((10 * bytes) / totalBytes) * 10}%)` : ""}`;
      if (step !== shown) progress(step);
      shown = step;
    }
  } finally {
    await file.close();
  }
  return hash.digest("hex");
}

async function* chunksOf(url: string, signal?: AbortSignal): AsyncGenerator<{ chunk: Uint8Array; totalBytes: number }> {
  const abort = new AbortController();
  const stall = setTimeout(() => abort.abort(new Error(`nothing arrived for ${STALL_MS / 1000} s`)), STALL_MS);
  const giveUp = (): void => abort.abort(signal?.reason);
  signal?.addEventListener("abort", giveUp);
  try {
    signal?.throwIfAborted();
    const response = await fetch(url, { signal: abort.signal });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    const totalBytes = Number(response.headers.get("content-length"));
    const reader = response.body.getReader();
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      stall.refresh();
      yield { chunk: read.value, totalBytes };
    }
  } finally {
    clearTimeout(stall);
    signal?.removeEventListener("abort", giveUp);
    abort.abort();
  }
}
