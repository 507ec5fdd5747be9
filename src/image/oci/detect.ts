import { stat } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../system/errors.ts";
import { exists } from "../../system/files.ts";
import { ImageRefused } from "../job.ts";
import { readTar } from "./tar.ts";

/** Whether `path` is an OCI layout or a plain or gzipped archive of a container image. A missing path is not. */
export async function isOciPath(path: string): Promise<boolean> {
  try {
    return (await kindOfPath(path)) !== undefined;
  } catch (error) {
    if (error instanceof ImageRefused) return false;
    throw error;
  }
}

/** Throws ImageRefused for a file that is not a tar archive, which its first sector shows. */
export async function kindOfPath(
  path: string,
  signal?: AbortSignal,
): Promise<"oci" | "oci-archive" | "docker-archive" | undefined> {
  const found = await unlessMissing(stat(path));
  if (found?.isDirectory()) return (await exists(join(path, "oci-layout"))) ? "oci" : undefined;
  if (!found?.isFile()) return undefined;
  let isLayout = false;
  for await (const entry of readTar(path, signal)) {
    const name = entry.path.replace(/^\.\//, "");
    // Docker 25 and later save both forms in one, and only this one leaves out platforms that weren't saved.
    if (name === "manifest.json") return "docker-archive";
    if (name === "oci-layout") isLayout = true;
  }
  return isLayout ? "oci-archive" : undefined;
}
