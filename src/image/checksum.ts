import { stat } from "node:fs/promises";
import { sha256File } from "../system/files.ts";
import { meter } from "../system/meter.ts";
import { ImageRefused, type ImportJob } from "./job.ts";

export function parseChecksum(text: string): string {
  if (!/^[0-9a-f]{64}$/i.test(text)) throw new ImageRefused("sha256 must be 64 hexadecimal digits");
  return text.toLowerCase();
}

/** A file's SHA-256. It can take minutes, so it shows progress and can be aborted. */
export async function checksumOf(path: string, { progress, signal }: ImportJob): Promise<string> {
  const { size } = await stat(path);
  const show = meter("Verifying", progress);
  return sha256File(path, signal, (bytes) => show(bytes, size));
}
