// Unpacks a .deb file, which is an ar archive with the package's files in its member data.tar.xz.
import { createReadStream, createWriteStream } from "node:fs";
import { link, mkdir, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, normalize } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract, type Header } from "tar-stream";
import { readAt } from "../../system/sparse-file.ts";
import { unxz } from "./xz.ts";

const AR_MAGIC_BYTES = 8;
const AR_HEADER_BYTES = 60;

/** Says whether to leave out a file, given its path without a leading slash. */
export type Exclude = (path: string) => boolean;

/** The files belong to whoever runs this, and none is set-uid. The package's scripts are not run. */
export async function unpackDeb(deb: string, root: string, exclude: Exclude): Promise<void> {
  const entries = extract();
  const feeding = pipeline(unxz(await dataMember(deb)), entries);
  // The loop below fails with the same error.
  feeding.catch(() => {});
  for await (const entry of entries) {
    const path = insideRoot(entry.header.name);
    if (entry.header.type !== "directory" && !exclude(path)) await writeEntry(root, path, entry.header, entry);
    entry.resume();
  }
  await feeding;
}

async function dataMember(deb: string): Promise<Readable> {
  for (let position = AR_MAGIC_BYTES; ; ) {
    const header = (await readAt(deb, position, AR_HEADER_BYTES)).toString("latin1");
    const size = Number.parseInt(header.slice(48, 58), 10);
    if (!(size >= 0)) throw new Error(`${basename(deb)} has no data.tar.xz`);
    const start = position + AR_HEADER_BYTES;
    if (header.startsWith("data.tar.xz")) return createReadStream(deb, { start, end: start + size - 1 });
    // Each member starts at an even offset.
    position = start + size + (size % 2);
  }
}

async function writeEntry(root: string, path: string, header: Header, contents: AsyncIterable<unknown>): Promise<void> {
  const target = join(root, path);
  await mkdir(dirname(target), { recursive: true });
  // Two packages may have the same file, and a link must not be written through.
  await rm(target, { force: true });
  if (header.type === "symlink") await symlink(header.linkname ?? "", target);
  else if (header.type === "link") await link(join(root, insideRoot(header.linkname ?? "")), target);
  else await pipeline(contents, createWriteStream(target, { mode: (header.mode ?? 0) & 0o755 }));
}

function insideRoot(name: string): string {
  return normalize(`/${name}`).slice(1);
}
