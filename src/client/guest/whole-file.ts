// A local file that appears under its name only once it is complete.

import { randomBytes } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { type FileHandle, lstat, open, rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { MAX_PAYLOAD_BYTES, ProtocolError } from "../../protocol/guest/frames.ts";
import { printable } from "../../protocol/guest/messages.ts";
import { unlessMissing } from "../../system/errors.ts";
import { HearthError } from "../errors.ts";

const ZEROS = Buffer.alloc(MAX_PAYLOAD_BYTES);

interface Names {
  partial: Buffer;
  final: Buffer;
  /** The complete contents are copied into the old file, since a new one would lose its owner or its other names. */
  keepsInode: boolean;
}

export class WholeFile {
  readonly #handle: FileHandle;
  /** Absent for what is written in place. */
  readonly #names?: Names;
  #sizeBytes = 0;

  private constructor(handle: FileHandle, names?: Names) {
    this.#handle = handle;
    this.#names = names;
  }

  /** As with cp, a file that exists keeps its mode and owner. A link at the path is replaced, and not followed. */
  static async replacing(final: Buffer, mode: number): Promise<WholeFile> {
    const existing = await unlessMissing(lstat(final));
    if (existing?.isDirectory())
      throw new HearthError(
        "Failed",
        `${printable(final.toString())} is a folder, in the way of a file; move it, or name another destination`,
      );
    const folder = final.subarray(0, final.lastIndexOf("/") + 1);
    const partial = Buffer.concat([folder, Buffer.from(`.hearth-partial-${randomBytes(6).toString("hex")}`)]);
    const handle = await open(partial, "wx", existing?.isFile() ? 0o600 : mode);
    if (!existing?.isFile()) return new WholeFile(handle, { partial, final, keepsInode: false });
    // Only root can give a file away.
    const keepsInode =
      existing.nlink > 1 ||
      (await handle.chown(existing.uid, existing.gid).then(
        () => false,
        () => true,
      ));
    if (!keepsInode) await handle.chmod(existing.mode & 0o777);
    return new WholeFile(handle, { partial, final, keepsInode });
  }

  /** For a device, a pipe, or a descriptor such as /dev/stdout. */
  static async inPlace(path: string): Promise<WholeFile> {
    return new WholeFile(await open(path, "a"));
  }

  async write(data: Buffer): Promise<void> {
    for (let done = 0; done < data.length; ) {
      const position = this.#names ? this.#sizeBytes + done : null;
      done += (await this.#handle.write(data, done, data.length - done, position)).bytesWritten;
    }
    this.#sizeBytes += data.length;
  }

  /** Adds zeros that take no space. */
  async addHole(sizeBytes: number): Promise<void> {
    if (sizeBytes < 0) throw new ProtocolError("the guest sent a hole of negative size");
    if (this.#names) {
      this.#sizeBytes += sizeBytes;
      return this.#handle.truncate(this.#sizeBytes);
    }
    for (let left = sizeBytes; left > 0; left -= ZEROS.length) await this.write(ZEROS.subarray(0, left));
  }

  async commit(): Promise<void> {
    await this.#handle.close();
    if (!this.#names) return;
    const { partial, final, keepsInode } = this.#names;
    if (!keepsInode) return rename(partial, final);
    await pipeline(createReadStream(partial), createWriteStream(final));
    await rm(partial);
  }

  async discard(): Promise<void> {
    await this.#handle.close();
    if (this.#names) await rm(this.#names.partial, { force: true });
  }
}
