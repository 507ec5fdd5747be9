import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { ImageRefused, type ImportJob } from "./job.ts";
import { meter } from "./meter.ts";

export function parseChecksum(text: string): string {
  if (!/^[0-9a-f]{64}$/i.test(text)) throw new ImageRefused("sha256 must be 64 hexadecimal digits");
  return text.toLowerCase();
}

/** A file's SHA-256. It can take minutes, so it shows progress and can be aborted. */
export async function checksumOf(path: string, { progress, signal }: ImportJob): Promise<string> {
  const { size } = await stat(path);
  const show = meter("Verifying", progress);
  const hash = createHash("sha256");
  const input = createReadStream(path, { highWaterMark: 1 << 20, signal });
  for await (const chunk of input) {
    hash.update(chunk);
    show(input.bytesRead, size);
  }
  return hash.digest("hex");
}
