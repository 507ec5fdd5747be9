// Copies a file or folder into a guest, as entries. native/guest/agent/tree.go is the other end.
import type { Stats } from "node:fs";
import { lstat, open, readdir, readlink, stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { KIND } from "../../protocol/guest/frames.ts";
import { sendMessage } from "../../protocol/guest/messages.ts";
import { type Stream, StreamClosed } from "../../protocol/guest/stream.ts";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { HearthError } from "../errors.ts";
import { Skips, type TransferOptions } from "../transfer.ts";
import type { GuestConnection } from "./connection.ts";
import { sendThenFinish } from "./sending.ts";

const READ_BYTES = 256 * 1024;
const ZERO_BLOCK = Buffer.alloc(4096);
const SLASH = Buffer.from("/");

/** Paths and names are bytes, since a name need not be UTF-8. */
interface Entry {
  path: Buffer;
  name: Buffer;
  depth: number;
  stats: Stats;
}

export async function uploadThroughAgent(
  connection: GuestConnection,
  from: string,
  to: string,
  options: TransferOptions,
): Promise<void> {
  const stats = await unlessMissing(stat(from));
  if (!stats) throw new HearthError("NotFound", `${from} does not exist`);
  // As with cp, "folder/." stands for what the folder holds.
  const name = basename(from) === "." ? "." : basename(resolve(from));
  const request = { path: to, name, user: options.user?.toString() };
  await connection.using("put", request, options.signal, async (stream) => {
    const sender = new TreeSender(stream, options);
    await sendThenFinish(stream, () =>
      sender.send({ path: Buffer.from(from), name: Buffer.from(name), depth: 0, stats }),
    );
    sender.skips.throwIfAny();
  });
}

class TreeSender {
  readonly skips = new Skips();
  readonly #stream: Stream;
  readonly #onProgress: TransferOptions["onProgress"];
  readonly #buffer = Buffer.allocUnsafe(READ_BYTES);
  #sentBytes = 0;
  /** Zeros that were read, and have yet to be sent as a hole. */
  #holeBytes = 0;

  constructor(stream: Stream, { onProgress }: TransferOptions) {
    this.#stream = stream;
    this.#onProgress = onProgress;
  }

  /** At the top it reads a device or a pipe too, such as /dev/stdin. */
  async send(entry: Entry): Promise<void> {
    const { path, depth, stats } = entry;
    if (stats.isDirectory()) await this.#sendFolder(entry);
    else if (stats.isSymbolicLink()) await this.#announce(entry, "link", await readlink(path, "buffer"));
    else if (stats.isFile() || depth === 0) await this.#sendFile(entry);
    else this.skips.add(`${path}: not a regular file`);
  }

  #announce({ name, depth, stats }: Entry, type: string, target?: Buffer): Promise<void> {
    const mode = stats.mode & 0o777;
    return sendMessage(this.#stream, {
      type,
      depth,
      mode,
      name: name.toString("base64"),
      target: target?.toString("base64"),
    });
  }

  #skip({ depth }: Entry, error: unknown): undefined {
    if (depth === 0) throw error;
    this.skips.add(messageOf(error));
  }

  async #sendFolder(folder: Entry): Promise<void> {
    const names = await readdir(folder.path, "buffer").catch((error) => this.#skip(folder, error));
    if (!names) return;
    await this.#announce(folder, "folder");
    for (const name of names) {
      const path = Buffer.concat([folder.path, SLASH, name]);
      // One that has gone meanwhile is left out.
      const stats = await unlessMissing(lstat(path)).catch((error) => this.skips.add(messageOf(error)));
      if (stats) await this.send({ path, name, depth: folder.depth + 1, stats });
    }
  }

  async #sendFile(entry: Entry): Promise<void> {
    const file = await open(entry.path).catch((error) => this.#skip(entry, error));
    if (!file) return;
    try {
      await this.#announce(entry, "file");
      const isSparse = entry.stats.isFile() && entry.stats.blocks * 512 < entry.stats.size;
      for (;;) {
        const { bytesRead } = await file.read(this.#buffer, 0, READ_BYTES, null);
        if (bytesRead === 0) return await this.#sendHole();
        const bytes = this.#buffer.subarray(0, bytesRead);
        await (isSparse ? this.#sendAroundHoles(bytes) : this.#stream.send(KIND.data, bytes));
        this.#sentBytes += bytesRead;
        this.#onProgress?.(this.#sentBytes);
      }
    } finally {
      await file.close();
    }
  }

  /** Node can't ask where a file's holes are, so each block of zeros counts as one. */
  async #sendAroundHoles(bytes: Buffer): Promise<void> {
    const isZerosAt = (offset: number): boolean =>
      bytes.subarray(offset, offset + ZERO_BLOCK.length).equals(ZERO_BLOCK);
    // A long hole sends nothing, so nothing else would notice an abort.
    if (!this.#stream.isOpen) throw new StreamClosed("the stream was closed");
    for (let start = 0; start < bytes.length; ) {
      let end = start;
      while (end < bytes.length && !isZerosAt(end)) end += ZERO_BLOCK.length;
      if (end > start) {
        await this.#sendHole();
        await this.#stream.send(KIND.data, bytes.subarray(start, end));
      }
      if (end < bytes.length) this.#holeBytes += ZERO_BLOCK.length;
      start = end + ZERO_BLOCK.length;
    }
  }

  async #sendHole(): Promise<void> {
    if (this.#holeBytes > 0) await sendMessage(this.#stream, { type: "hole", size: this.#holeBytes });
    this.#holeBytes = 0;
  }
}
