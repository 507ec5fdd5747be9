import { stat } from "node:fs/promises";
import { hashFile } from "../system/files.ts";
import { meter } from "../system/meter.ts";
import { ImageRefused, type ImportJob } from "./job.ts";

export interface Checksum {
  algorithm: "sha256" | "sha512";
  /** In lower-case hexadecimal. */
  digest: string;
}

export function parseChecksum(text: string): Checksum {
  if (!/^[0-9a-f]{64}$/i.test(text)) throw new ImageRefused("sha256 must be 64 hexadecimal digits");
  return { algorithm: "sha256", digest: text.toLowerCase() };
}

/** A file's digest. It can take minutes, so it shows progress and can be aborted. */
export async function digestOf(
  path: string,
  algorithm: Checksum["algorithm"],
  { progress, signal }: ImportJob,
): Promise<string> {
  const { size } = await stat(path);
  const show = meter("Verifying", progress);
  return hashFile(path, algorithm, signal, (bytes) => show(bytes, size));
}
