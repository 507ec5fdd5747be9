// A guest's files, with the names and meanings of node:fs/promises.

import { constants } from "node:fs";
import { Readable } from "node:stream";
import { KIND, ProtocolError } from "../../protocol/guest/frames.ts";
import { isData, Message, receiveNext } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";
import { anySignal } from "../../system/abort.ts";
import { asReadable, checkEncoding, decode, type Encoding } from "../command.ts";
import { checkOptions, HearthError, invalid } from "../errors.ts";
import type { GuestConnection } from "./connection.ts";
import { sendThenFinish } from "./sending.ts";
import { type WatchEvent, type Watcher, watchPath } from "./watch.ts";

const MAX_FILE_BYTES = 2 ** 30;
const MAX_LISTING_BYTES = 2 ** 28;
const ENTRY_BYTES = 256;

export interface FileOptions {
  /** Whose rights to use, who owns what is made, and whose home a relative path starts from. By default root. */
  user?: string | number;
  signal?: AbortSignal;
}

export type FileData = string | Uint8Array | AsyncIterable<string | Uint8Array>;
export type WriteOptions = FileOptions & { mode?: number; encoding?: BufferEncoding };

export class FileStats {
  readonly name: string;
  readonly mode: number;
  readonly size: number;
  readonly uid: number;
  readonly gid: number;
  readonly atimeMs: number;
  readonly mtimeMs: number;
  /** Its extended attributes in the namespace "user.", without that prefix. */
  readonly attributes: Record<string, string>;

  constructor(message: Message) {
    this.name = message.text("name");
    this.mode = message.integer("mode");
    this.size = message.integer("size");
    this.uid = message.integer("uid");
    this.gid = message.integer("gid");
    this.atimeMs = message.integer("atimeMs");
    this.mtimeMs = message.integer("mtimeMs");
    this.attributes = Object.fromEntries(message.texts("attributes").map((pair) => pair.split(/=(.*)/s, 2)));
  }

  get mtime(): Date {
    return new Date(this.mtimeMs);
  }

  isFile(): boolean {
    return (this.mode & constants.S_IFMT) === constants.S_IFREG;
  }

  isDirectory(): boolean {
    return (this.mode & constants.S_IFMT) === constants.S_IFDIR;
  }

  isSymbolicLink(): boolean {
    return (this.mode & constants.S_IFMT) === constants.S_IFLNK;
  }
}

/** The request for an operation on `path`. `more` are the options that the method has besides FileOptions. */
function requestFor(method: string, path: string, options: FileOptions, more: string[] = []): object {
  checkOptions(method, options, [...more, "user", "signal"]);
  if (typeof path !== "string" || path === "" || path.includes("\0")) throw invalid(`${method} needs a path`);
  return { path, user: options.user?.toString() };
}

export abstract class GuestFiles {
  protected abstract get connection(): GuestConnection;

  readFile(path: string, options?: FileOptions & { encoding?: "buffer" | null }): Promise<Buffer>;
  readFile(path: string, options: BufferEncoding | (FileOptions & { encoding: BufferEncoding })): Promise<string>;
  async readFile(
    path: string,
    given: BufferEncoding | (FileOptions & { encoding?: Encoding }) = {},
  ): Promise<string | Buffer> {
    const { encoding = null, ...options } = typeof given === "string" ? { encoding: given } : given;
    checkEncoding(encoding);
    const chunks: Buffer[] = [];
    let bytes = 0;
    await this.#read("readFile", path, options, async (chunk) => {
      bytes += chunk.length;
      if (bytes > MAX_FILE_BYTES)
        throw new HearthError("TooLarge", `${path} is over 1Gi; use createReadStream or download`);
      chunks.push(chunk);
    });
    return decode(Buffer.concat(chunks), encoding);
  }

  createReadStream(path: string, options: FileOptions = {}): Readable {
    const closed = new AbortController();
    const signal = anySignal(closed.signal, options.signal);
    let wantsMore = (): void => {};
    const output = new Readable({ read: () => wantsMore() }).once("close", () => {
      closed.abort();
      wantsMore();
    });
    const pass = (chunk: Buffer): Promise<void> =>
      new Promise((resolve) => {
        wantsMore = resolve;
        if (output.push(chunk) || output.destroyed) resolve();
      });
    this.#read("createReadStream", path, { ...options, signal }, pass).then(
      () => output.push(null),
      (error) => output.destroy(error),
    );
    return output;
  }

  /** The file appears whole or not at all, and the folders above it are made. */
  writeFile(path: string, data: FileData, options: WriteOptions | BufferEncoding = {}): Promise<void> {
    return this.#write("writeFile", path, data, options);
  }

  appendFile(path: string, data: FileData, options: WriteOptions | BufferEncoding = {}): Promise<void> {
    return this.#write("appendFile", path, data, options);
  }

  async stat(path: string, options: FileOptions = {}): Promise<FileStats> {
    return new FileStats(await this.#call("stat", path, options));
  }

  async lstat(path: string, options: FileOptions = {}): Promise<FileStats> {
    return new FileStats(await this.#call("lstat", path, options));
  }

  /** `mode` combines `fs.constants.R_OK`, `W_OK` and `X_OK`. Without it, the path need only exist. */
  async access(path: string, given: number | (FileOptions & { mode?: number }) = {}): Promise<void> {
    const { mode = constants.F_OK, ...options } = typeof given === "object" ? given : { mode: given };
    await this.#call("access", path, options, wholeNumbers({ mode }));
  }

  readdir(path: string, options?: FileOptions & { withFileTypes?: false }): Promise<string[]>;
  readdir(path: string, options: FileOptions & { withFileTypes: true }): Promise<FileStats[]>;
  async readdir(
    path: string,
    options: FileOptions & { withFileTypes?: boolean } = {},
  ): Promise<string[] | FileStats[]> {
    const request = { ...requestFor("readdir", path, options, ["withFileTypes"]), call: "readdir" };
    const entries = await this.connection.using("file", request, options.signal, receiveEntries);
    entries.sort((a, b) => (a.name < b.name ? -1 : 1));
    return options.withFileTypes ? entries : entries.map(({ name }) => name);
  }

  async mkdir(
    path: string,
    given: number | (FileOptions & { recursive?: boolean; mode?: number }) = {},
  ): Promise<void> {
    const {
      recursive,
      mode = 0o777,
      ...options
    } = typeof given === "object" ? given : { mode: given, recursive: false };
    await this.#call("mkdir", path, options, { recursive, ...wholeNumbers({ mode }) });
  }

  async rm(path: string, given: FileOptions & { recursive?: boolean; force?: boolean } = {}): Promise<void> {
    checkOptions("rm", given, ["recursive", "force", "user", "signal"]);
    const { recursive, force, ...options } = given;
    await this.#call("rm", path, options, { recursive, force });
  }

  async unlink(path: string, options: FileOptions = {}): Promise<void> {
    await this.#call("rm", path, options);
  }

  async rmdir(path: string, options: FileOptions = {}): Promise<void> {
    await this.#call("rmdir", path, options);
  }

  async rename(from: string, to: string, options: FileOptions = {}): Promise<void> {
    await this.#call("rename", from, options, { to });
  }

  /** With `fs.constants.COPYFILE_EXCL` as `mode`, it fails if `to` exists. */
  async copyFile(from: string, to: string, given: number | (FileOptions & { mode?: number }) = {}): Promise<void> {
    const { mode = 0, ...options } = typeof given === "object" ? given : { mode: given };
    await this.#call("copyFile", from, options, { to, exclusive: (mode & constants.COPYFILE_EXCL) !== 0 });
  }

  async symlink(target: string, path: string, options: FileOptions = {}): Promise<void> {
    await this.#call("symlink", path, options, { target });
  }

  async readlink(path: string, options: FileOptions = {}): Promise<string> {
    return (await this.#call("readlink", path, options)).text("path");
  }

  async realpath(path: string, options: FileOptions = {}): Promise<string> {
    return (await this.#call("realpath", path, options)).text("path");
  }

  async chmod(path: string, mode: number, options: FileOptions = {}): Promise<void> {
    await this.#call("chmod", path, options, wholeNumbers({ mode }));
  }

  async chown(path: string, uid: number, gid: number, options: FileOptions = {}): Promise<void> {
    await this.#call("chown", path, options, wholeNumbers({ uid, gid }));
  }

  async truncate(path: string, size = 0, options: FileOptions = {}): Promise<void> {
    await this.#call("truncate", path, options, wholeNumbers({ size }));
  }

  /** Replaces all its extended attributes in the namespace "user.". */
  async setAttributes(path: string, attributes: Record<string, string>, options: FileOptions = {}): Promise<void> {
    if (Object.keys(attributes).some((name) => name.includes("=")))
      throw invalid("an attribute's name can't have \"=\"");
    await this.#call("setAttributes", path, options, {
      attributes: Object.entries(attributes).map((pair) => pair.join("=")),
    });
  }

  /** A number counts seconds. */
  async utimes(path: string, atime: Date | number, mtime: Date | number, options: FileOptions = {}): Promise<void> {
    const ms = (time: Date | number): number => (time instanceof Date ? time.getTime() : Math.round(time * 1000));
    await this.#call("utimes", path, options, wholeNumbers({ atimeMs: ms(atime), mtimeMs: ms(mtime) }));
  }

  /** Resolves once the watch has begun. It can also be iterated without being awaited first. */
  watch(
    path: string,
    options: FileOptions & { recursive?: boolean } = {},
  ): Promise<Watcher> & AsyncIterable<WatchEvent> {
    const request = { ...requestFor("watch", path, options, ["recursive"]), recursive: options.recursive };
    const begun = watchPath(this.connection, request, options.signal);
    return Object.assign(begun, {
      async *[Symbol.asyncIterator]() {
        yield* await begun;
      },
    });
  }

  #call(call: string, path: string, options: FileOptions, fields: object = {}): Promise<Message> {
    const request = { ...requestFor(call, path, options), ...fields, call };
    return this.connection.request("file", request, options.signal);
  }

  async #read(
    method: string,
    path: string,
    options: FileOptions,
    take: (chunk: Buffer) => Promise<void>,
  ): Promise<void> {
    await this.connection.using("read", requestFor(method, path, options), options.signal, async (stream) => {
      for (let next = await receiveNext(stream); isData(next); next = await receiveNext(stream))
        await take(next.payload);
    });
  }

  async #write(method: string, path: string, data: FileData, given: WriteOptions | BufferEncoding): Promise<void> {
    const options: WriteOptions = typeof given === "string" ? { encoding: given } : given;
    const { mode, encoding, signal } = options;
    const request = {
      ...requestFor(method, path, options, ["mode", "encoding"]),
      mode,
      append: method === "appendFile",
    };
    const input = asReadable(typeof data === "string" ? Buffer.from(data, encoding) : data);
    await this.connection.using("write", request, signal, (stream) =>
      sendThenFinish(stream, async () => {
        for await (const chunk of input)
          await stream.send(KIND.data, Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk));
      }),
    );
  }
}

function wholeNumbers(fields: Record<string, number>): object {
  const [name] = Object.entries(fields).find(([, value]) => !Number.isSafeInteger(value)) ?? [];
  if (name) throw invalid(`${name} must be a whole number`);
  return fields;
}

async function receiveEntries(stream: Stream): Promise<FileStats[]> {
  const entries: FileStats[] = [];
  let bytes = 0;
  for (let next = await receiveNext(stream); next instanceof Message; next = await receiveNext(stream)) {
    const entry = new FileStats(next);
    bytes += entry.name.length + JSON.stringify(entry.attributes).length + ENTRY_BYTES;
    if (bytes > MAX_LISTING_BYTES) throw new HearthError("TooLarge", "the folder has about a million entries, or more");
    // A caller may join the name to a folder of its own.
    if (/^\.{0,2}$|[/\0]/.test(entry.name)) throw new ProtocolError("the guest listed a name that no file can have");
    entries.push(entry);
  }
  return entries;
}
