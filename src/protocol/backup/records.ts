// A backup is a row of records, and so is what an agent sends for one. A record is the length of its header in four
// bytes, that header as JSON, a file's data without its holes, and a CRC-32 of the header and the data. Nothing else lies
// among the data, so restic finds the same chunks in it however it has moved since the last backup.

import { open } from "node:fs/promises";
import type { Writable } from "node:stream";
import { crc32 } from "node:zlib";
import { type Layout, layoutOf, readExtents } from "../sparse-stream.ts";

const LONGEST_HEADER_BYTES = 64 * 2 ** 20;
const WRITE_BYTES = 2 ** 20;
/** No part may begin with a dot, so a path can't lead out of the folder that it is unpacked into. */
const SAFE_PATH = /^\w[\w.-]*(\/\w[\w.-]*)*$/;

export type FileHeader = { kind: "file"; path: string } & Layout;

export type Header =
  | FileHeader
  /** Anything that one end has to tell the other. */
  | { kind: "message"; body: object }
  /** It shows that no record is missing. */
  | { kind: "end"; files: number };

/** The bytes are not as they were written, or stop early. */
export class Damaged extends Error {}

export function dataBytesOf({ extents }: Layout): number {
  return extents.reduce((sum, [, length]) => sum + length, 0);
}

export class RecordWriter {
  readonly #output: Writable;
  #files = 0;

  constructor(output: Writable) {
    this.#output = output;
  }

  async addFile(path: string, source: string): Promise<void> {
    const layout = await layoutOf(source);
    await this.add({ kind: "file", path, ...layout }, readExtents(source, layout));
  }

  addJson(path: string, value: unknown): Promise<void> {
    const bytes = Buffer.from(JSON.stringify(value));
    return this.add({ kind: "file", path, size: bytes.length, extents: [[0, bytes.length]] }, [bytes]);
  }

  say(body: object): Promise<void> {
    return this.add({ kind: "message", body });
  }

  end(): Promise<void> {
    return this.add({ kind: "end", files: this.#files });
  }

  /** One call must have ended before the next begins. */
  async add(header: Header, data: AsyncIterable<Buffer> | Buffer[] = []): Promise<void> {
    const text = Buffer.from(JSON.stringify(header));
    let sum = crc32(text);
    let leftBytes = header.kind === "file" ? dataBytesOf(header) : 0;
    await this.#write(Buffer.concat([uint32(text.length), text]));
    for await (const chunk of data) {
      sum = crc32(chunk, sum);
      leftBytes -= chunk.length;
      await this.#write(chunk);
    }
    if (leftBytes !== 0) throw new Error("a file changed its size while it was being copied");
    await this.#write(uint32(sum));
    if (header.kind === "file") this.#files++;
  }

  #write(bytes: Buffer): Promise<void> {
    const output = this.#output;
    return new Promise((resolve, reject) => {
      const hasRoom = output.write(bytes, (error) => (error ? reject(output.errored ?? error) : resolve()));
      if (hasRoom) resolve();
    });
  }
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Takes exact numbers of bytes from a stream. */
export class ByteReader {
  readonly #chunks: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(input: AsyncIterable<Buffer>) {
    this.#chunks = input[Symbol.asyncIterator]();
  }

  async *chunks(count: number): AsyncGenerator<Buffer> {
    for (let left = count; left > 0; ) {
      if (this.#rest.length === 0) {
        const { value, done } = await this.#chunks.next();
        if (done) throw new Damaged("it ends too soon");
        this.#rest = value;
      }
      const chunk = this.#rest.subarray(0, left);
      this.#rest = this.#rest.subarray(chunk.length);
      left -= chunk.length;
      yield chunk;
    }
  }

  bytes(count: number): Promise<Buffer> {
    return gather(this.chunks(count));
  }
}

async function gather(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const parts: Buffer[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  return Buffer.concat(parts);
}

export interface FileRecord {
  header: FileHeader;
  /** It throws at its end if the checksum is wrong. Read all of it or none. */
  data: AsyncIterable<Buffer>;
}

/** Yields the files up to the end record. A file that is not read is still checked. */
export async function* readRecords(
  reader: ByteReader,
  onMessage: (body: object) => void = () => {},
): AsyncGenerator<FileRecord> {
  for (let files = 0; ; ) {
    const { header, data } = await readRecord(reader);
    if (header.kind === "file") {
      files++;
      yield { header, data };
    }
    for await (const _ of data);
    if (header.kind === "message") onMessage(header.body);
    if (header.kind !== "end") continue;
    if (header.files !== files) throw new Damaged("a part of it is missing");
    return;
  }
}

export async function readMessage<T>(reader: ByteReader): Promise<T> {
  const { header, data } = await readRecord(reader);
  if (header.kind !== "message") throw new Damaged("a message is missing");
  await gather(data);
  return header.body as T;
}

async function readRecord(reader: ByteReader): Promise<{ header: Header; data: AsyncGenerator<Buffer> }> {
  const length = (await reader.bytes(4)).readUInt32BE();
  if (length > LONGEST_HEADER_BYTES) throw new Damaged("a record's header is not valid");
  const text = await reader.bytes(length);
  const header = parseHeader(text);
  async function* data(): AsyncGenerator<Buffer> {
    let sum = crc32(text);
    for await (const chunk of reader.chunks(header.kind === "file" ? dataBytesOf(header) : 0)) {
      sum = crc32(chunk, sum);
      yield chunk;
    }
    if ((await reader.bytes(4)).readUInt32BE() !== sum)
      throw new Damaged(`the checksum of ${header.kind === "file" ? header.path : "a record"} is wrong`);
  }
  return { header, data: data() };
}

function parseHeader(text: Buffer): Header {
  const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;
  try {
    const header: Header = JSON.parse(text.toString());
    if (header.kind === "message" || header.kind === "end") return header;
    const fits = ([start, length]: [number, number]): boolean =>
      isCount(start) && isCount(length) && length > 0 && start + length <= header.size;
    if (header.kind === "file" && SAFE_PATH.test(header.path) && isCount(header.size) && header.extents.every(fits))
      return header;
  } catch {
    // Anything that is not a header is reported below.
  }
  throw new Damaged("a record's header is not valid");
}

export async function readJsonRecord<T>({ data }: FileRecord): Promise<T> {
  return JSON.parse((await gather(data)).toString());
}

/** Writes the file with its holes, and does not flush it. */
export async function saveRecord({ header, data }: FileRecord, path: string): Promise<void> {
  const file = await open(path, "w", 0o600);
  try {
    const chunks = data[Symbol.asyncIterator]();
    const reader = new ByteReader({ [Symbol.asyncIterator]: () => chunks });
    for (const [start, length] of header.extents) {
      for (let done = 0; done < length; ) {
        const piece = await reader.bytes(Math.min(WRITE_BYTES, length - done));
        for (let at = 0; at < piece.length; )
          at += (await file.write(piece, at, piece.length - at, start + done + at)).bytesWritten;
        done += piece.length;
      }
    }
    // The checksum follows the data.
    await chunks.next();
    await file.truncate(header.size);
  } finally {
    await file.close();
  }
}
