// Reads tar archives. Names and attribute values are bytes, held as latin1 strings: the tar libraries
// decode them as UTF-8, which damages file capabilities and some names.

import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { hasCode, messageOf } from "../../system/errors.ts";
import { ImageRefused } from "../job.ts";
import { compressionOf as compressionBy } from "../signatures.ts";

const BLOCK = 512;
const CHUNK_BYTES = 1 << 20;
const MAX_EXTENSION_BYTES = 1 << 20;
const XATTR = "SCHILY.xattr.";
const TYPES = ["file", "hardlink", "symlink", "char", "block", "folder", "fifo", "file"] as const;

export interface TarEntry {
  type: (typeof TYPES)[number];
  path: string;
  linkTarget: string;
  mode: number;
  uid: number;
  gid: number;
  mtime: number;
  size: number;
  device: [major: number, minor: number];
  xattrs: [name: string, value: string][];
  /** Can be read until the next entry is asked for. */
  content: AsyncIterable<Buffer>;
}

export async function compressionOf(path: string): Promise<"gzip" | "zstd" | undefined> {
  const handle = await open(path, "r");
  const { buffer } = await handle.read(Buffer.alloc(4), 0, 4, 0).finally(() => handle.close());
  const compression = compressionBy(buffer);
  return compression === "xz" ? undefined : compression;
}

/** A file's content, without its gzip if it has that. */
export async function* plainBytes(path: string, signal?: AbortSignal): AsyncGenerator<Buffer> {
  const gzipped = (await compressionOf(path)) === "gzip";
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES, signal });
  try {
    yield* gzipped ? pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : file;
  } catch (error) {
    throw hasCode(error, "Z_DATA_ERROR", "Z_BUF_ERROR") ? damaged(messageOf(error)) : error;
  }
}

/** The entries of a plain or gzipped archive. Throws ImageRefused if it is neither, or is damaged. */
export async function* readTar(path: string, signal?: AbortSignal): AsyncGenerator<TarEntry> {
  const chunks = plainBytes(path, signal);
  try {
    yield* entriesOf(cursorOn(chunks));
  } finally {
    await chunks.return(undefined);
  }
}

interface Cursor {
  offset: number;
  /** Yields what lies before `end`, or less if the stream ends first. */
  upTo(end: number): AsyncGenerator<Buffer>;
}

function cursorOn(chunks: AsyncIterator<Buffer>): Cursor {
  let held: Buffer = Buffer.alloc(0);
  return {
    offset: 0,
    async *upTo(end) {
      while (this.offset < end) {
        if (held.length === 0) {
          const next = await chunks.next();
          if (next.done) return;
          held = next.value;
        }
        const part = held.subarray(0, end - this.offset);
        held = held.subarray(part.length);
        this.offset += part.length;
        yield part;
      }
    },
  };
}

async function* entriesOf(cursor: Cursor): AsyncGenerator<TarEntry> {
  let extended = new Map<string, string>();
  for (;;) {
    const header = await gather(cursor.upTo(cursor.offset + BLOCK));
    // Some builders leave out the blocks of zeros that end an archive.
    if (header.every((byte) => byte === 0)) return;
    checkHeader(header);
    const flag = header.toString("latin1", 156, 157);
    const isExtension = "xgLK".includes(flag);
    const size = isExtension ? numberAt(header, 124, 12) : sizeOf(flag, header, extended);
    const end = cursor.offset + size;
    if (isExtension) {
      if (size > MAX_EXTENSION_BYTES) throw damaged("a header is larger than 1Mi");
      extend(extended, flag, (await gather(cursor.upTo(end))).toString("latin1"));
    } else {
      yield { ...describe(flag, header, extended), size, content: cursor.upTo(end) };
      extended = new Map();
    }
    for await (const _skipped of cursor.upTo(Math.ceil(end / BLOCK) * BLOCK));
    if (cursor.offset < end) throw damaged("it is cut short");
  }
}

function checkHeader(header: Buffer): void {
  if (header.length < BLOCK) throw damaged("it is cut short");
  const sum = header.reduce((total, byte, at) => total + (at >= 148 && at < 156 ? 32 : byte), 0);
  if (sum !== numberAt(header, 148, 8)) throw damaged("a header has the wrong checksum");
}

/** Links, folders and devices have no content, whatever size they claim. */
function sizeOf(flag: string, header: Buffer, extended: Map<string, string>): number {
  const size = "123456".includes(flag) ? 0 : Number(extended.get("size") ?? numberAt(header, 124, 12));
  if (!Number.isSafeInteger(size) || size < 0) throw damaged("a file has no valid size");
  return size;
}

function extend(extended: Map<string, string>, flag: string, text: string): void {
  if (flag === "L") extended.set("path", untilNul(text));
  if (flag === "K") extended.set("linkpath", untilNul(text));
  // Each record of a pax header is "<its own length> <key>=<value>\n".
  for (let at = 0; flag === "x" && at < text.length; ) {
    const length = Number.parseInt(text.slice(at, at + 10), 10);
    const [, key, value = ""] = /^\d+ ([^=\0]+)=(.*)\n$/s.exec(text.slice(at, at + length)) ?? [];
    if (!key) throw damaged("a pax header is malformed");
    extended.set(key, value);
    at += length;
  }
}

function describe(flag: string, header: Buffer, extended: Map<string, string>): Omit<TarEntry, "size" | "content"> {
  const text = (start: number, length: number): string => untilNul(header.toString("latin1", start, start + length));
  const number = (key: string, start: number, length: number): number =>
    Math.floor(Number(extended.get(key) || numberAt(header, start, length)));
  const prefix = text(257, 6) === "ustar" ? text(345, 155) : "";
  const path = extended.get("path") || (prefix ? `${prefix}/` : "") + text(0, 100);
  const type = flag === "\0" ? (path.endsWith("/") ? "folder" : "file") : TYPES["01234567".indexOf(flag)];
  if (flag === "S" || [...extended.keys()].some((key) => key.startsWith("GNU.sparse.")))
    throw new ImageRefused(`${shown(path)} is stored as a sparse file; make the archive without --sparse`);
  if (!type) throw damaged(`${shown(path)} is of an unknown type`);
  return {
    type,
    path,
    linkTarget: extended.get("linkpath") || text(157, 100),
    mode: numberAt(header, 100, 8) & 0o7777,
    uid: number("uid", 108, 8),
    gid: number("gid", 116, 8),
    mtime: number("mtime", 136, 12),
    device: [numberAt(header, 329, 8), numberAt(header, 337, 8)],
    xattrs: [...extended].flatMap(([key, value]) => (key.startsWith(XATTR) ? [[key.slice(XATTR.length), value]] : [])),
  };
}

/** Octal, or GNU's base 256 when the top bit is set. */
function numberAt(header: Buffer, start: number, length: number): number {
  const field = header.subarray(start, start + length);
  if (field.readUInt8(0) & 0x80) return Number(BigInt.asIntN(length * 8 - 1, BigInt(`0x${field.toString("hex")}`)));
  return Number.parseInt(untilNul(field.toString("latin1")).trim() || "0", 8);
}

async function gather(parts: AsyncIterable<Buffer>): Promise<Buffer> {
  const all: Buffer[] = [];
  for await (const part of parts) all.push(part);
  return Buffer.concat(all);
}

function untilNul(text: string): string {
  const [before = ""] = text.split("\0", 1);
  return before;
}

function damaged(cause: string): ImageRefused {
  return new ImageRefused(`it is not a sound tar archive (${cause}); build or save the image again`);
}

/** A name from an archive, fit for a message. */
export function shown(path: string): string {
  return JSON.stringify(Buffer.from(path.slice(0, 200), "latin1").toString());
}
