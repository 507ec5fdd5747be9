// Readies an archive for skopeo, which is not left to do either step itself: it unpacks an OCI archive
// with the links in it, and version 1.9 garbles a gzipped Docker archive.
import { createWriteStream } from "node:fs";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { FileSource } from "../../api/image-reference.ts";
import { compressionOf, plainBytes, readTar } from "./tar.ts";

const LAYOUT_FILE = /^(?:\.\/)?(index\.json|oci-layout|blobs\/sha(?:256|512)\/[0-9a-f]{64,128})$/;

/** Makes the image appear at the new path `to`, and returns skopeo's name for the form that it has there. */
export async function stageSource({ kind, path }: FileSource, to: string, signal: AbortSignal): Promise<string> {
  if (kind === "oci-archive") {
    for await (const entry of readTar(path, signal)) {
      const name = LAYOUT_FILE.exec(entry.path)?.[1];
      if (!name || entry.type !== "file") continue;
      await mkdir(dirname(join(to, name)), { recursive: true });
      await writeFile(join(to, name), entry.content);
    }
    return "oci";
  }
  if (kind === "docker-archive" && (await compressionOf(path)) === "gzip")
    await pipeline(plainBytes(path, signal), createWriteStream(to));
  else await symlink(path, to);
  return kind;
}
