import { Readable } from "node:stream";
import type { ReadableStream as NodeWebStream } from "node:stream/web";
import xz from "xz-decompress";

/** Decompresses in this process, since no xz program exists until the tree does. */
export function unxz(packed: Readable): Readable {
  const unpacked = new xz.XzReadableStream(Readable.toWeb(packed) as ReadableStream<Uint8Array>);
  return Readable.fromWeb(unpacked as NodeWebStream<Uint8Array>);
}
