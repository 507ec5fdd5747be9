// Lists, reads and writes a guest's files as its login user. Nothing here touches the disk of this machine.
import { constants } from "node:fs";
import type { IncomingMessage } from "node:http";
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import type { FileStats } from "../../client/guest/files.ts";
import type { Vm } from "../../client/vm.ts";
import { MIB } from "../../system/quantity.ts";
import { savedName, visibleName } from "../file-names.ts";
import type { FileEntry, Folder } from "../protocol.ts";
import { loginUser } from "../vm-state.ts";
import type { Download } from "./downloads.ts";
import { BadRequest } from "./requests.ts";

const MOST_ENTRIES = 10_000;
/** Longer than any name or path that Linux allows. */
const MOST_NAME_LENGTH = 4096;
/** The files in /proc report a size of 0, whatever they hold. */
const MOST_UNSIZED_BYTES = 64 * MIB;

export async function listGuestFolder(vm: Vm, given: string, signal: AbortSignal): Promise<Folder> {
  const options = { user: loginUser(vm.object), signal };
  const path = (await vm.realpath(given, options)).slice(0, MOST_NAME_LENGTH);
  const all = await vm.readdir(path, { ...options, withFileTypes: true });
  const writable = await vm.access(path, { ...options, mode: constants.W_OK }).then(
    () => true,
    () => false,
  );
  return { path, writable, count: all.length, entries: all.slice(0, MOST_ENTRIES).map(entryOf) };
}

function entryOf(stats: FileStats): FileEntry {
  const { name, size, mtimeMs } = stats;
  return { name: name.slice(0, MOST_NAME_LENGTH), type: typeOf(stats), sizeBytes: Math.max(0, size), mtimeMs };
}

function typeOf(stats: FileStats): FileEntry["type"] {
  if (stats.isDirectory()) return "folder";
  if (stats.isSymbolicLink()) return "link";
  return stats.isFile() ? "file" : "special";
}

/** Rejects at once if the file can't be read, since the browser would report that only as a failed download. */
export async function guestDownload(vm: Vm, path: string, signal: AbortSignal): Promise<Download> {
  const user = loginUser(vm.object);
  const stats = await vm.stat(path, { user, signal });
  if (!stats.isFile()) throw new BadRequest(`${visibleName(path)} is not a regular file, so it can't be downloaded`);
  await vm.access(path, { user, signal, mode: constants.R_OK });
  const sizeBytes = stats.size > 0 ? stats.size : undefined;
  return { name: savedName(path), sizeBytes, open: () => bounded(vm.createReadStream(path, { user }), sizeBytes) };
}

/** Holds a guest to the size that it gave. Of a file that has grown since, such as a log, the rest is left out. */
export async function* bounded(chunks: AsyncIterable<Buffer>, sizeBytes: number | undefined): AsyncIterable<Buffer> {
  let leftBytes = sizeBytes ?? MOST_UNSIZED_BYTES;
  for await (const chunk of chunks) {
    if (sizeBytes === undefined && chunk.length > leftBytes) throw new Error("the file has no size, and no end");
    yield chunk.subarray(0, leftBytes);
    leftBytes -= chunk.length;
    if (sizeBytes !== undefined && leftBytes <= 0) return;
  }
  if (sizeBytes !== undefined) throw new Error("the file has become shorter");
}

/** The file appears whole, or not at all if the request is cut short. */
export async function receiveUpload(vm: Vm, path: string, request: IncomingMessage): Promise<void> {
  const cut = new AbortController();
  const received = finished(request).catch(() => cut.abort(new Error("the upload was cut short")));
  const body = request.pipe(new PassThrough());
  try {
    await vm.writeFile(path, body, { user: loginUser(vm.object), signal: cut.signal });
  } finally {
    // A browser reads no answer until it has sent all, so the rest is taken even if the guest has refused it.
    request.unpipe(body).resume();
    await received;
  }
}
