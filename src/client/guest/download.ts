// Copies a file or folder out of a guest. Nothing that the guest sends can make it write outside the destination.
import { chmod, lstat, mkdir, symlink, unlink } from "node:fs/promises";
import { basename } from "node:path";
import { KIND, ProtocolError } from "../../protocol/guest/frames.ts";
import { Message, printable, receiveNext } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";
import { hasCode, unlessMissing } from "../../system/errors.ts";
import { HearthError } from "../errors.ts";
import { type Destination, destinationOf, pathToReplace, Skips, type TransferOptions } from "../transfer.ts";
import type { GuestConnection } from "./connection.ts";
import { WholeFile } from "./whole-file.ts";

const SLASH = Buffer.from("/");
const OWNER_RIGHTS = 0o700;

interface OpenFolder {
  path: Buffer;
  /** Set for a new folder that its owner may not write to. It gets that mode once it is full. */
  finalMode?: number;
}

export async function downloadThroughAgent(
  connection: GuestConnection,
  from: string,
  to: string,
  options: TransferOptions,
): Promise<void> {
  // As with cp, a path with no name of its own, such as "folder/.", stands for what the folder holds.
  const name = ["", "..", "~"].includes(basename(from)) ? "." : basename(from);
  const destination = await destinationOf(to, name);
  const request = { path: from, user: options.user?.toString() };
  await connection.using("get", request, options.signal, (stream) => receiveTree(stream, destination, options));
}

export async function receiveTree(
  stream: Stream,
  destination: Destination,
  { onProgress }: TransferOptions,
): Promise<void> {
  const writer = new TreeWriter(destination);
  let bytes = 0;
  try {
    for (
      let next = await receiveNext(stream);
      next instanceof Message || next.kind !== KIND.end;
      next = await receiveNext(stream)
    ) {
      if (next instanceof Message) await writer.begin(next);
      else {
        await writer.write(next.payload);
        bytes += next.payload.length;
        onProgress?.(bytes);
      }
    }
    await writer.finishFile();
  } finally {
    await writer.close();
  }
  writer.skips.throwIfAny();
}

/** Merges folders with those that exist. Below the top it follows no link, since a guest could have made it. */
class TreeWriter {
  readonly skips = new Skips();
  readonly #destination: Destination;
  /** The folders above the next entry, outermost first. */
  readonly #folders: OpenFolder[] = [];
  #file?: WholeFile;
  #hasBegun = false;

  constructor(destination: Destination) {
    this.#destination = destination;
  }

  async begin(entry: Message): Promise<void> {
    const type = entry.text("type");
    if (type === "hole") return this.#openFile().addHole(entry.integer("size"));
    await this.finishFile();
    if (type === "skipped") return this.skips.add(printable(entry.text("cause")));
    const mode = entry.integer("mode") & 0o777;
    if (!this.#hasBegun) return this.#beginTop(type, mode);
    const path = await this.#pathOf(entry);
    if (type === "folder") await this.#enterFolder(path, mode);
    else if (type === "file") this.#file = await WholeFile.replacing(path, mode);
    else {
      await unlessMissing(unlink(path));
      await symlink(entry.bytes("target"), path);
    }
  }

  async write(data: Buffer): Promise<void> {
    await this.#openFile().write(data);
  }

  #openFile(): WholeFile {
    if (!this.#file) throw new ProtocolError("the guest sent data for no file");
    return this.#file;
  }

  async finishFile(): Promise<void> {
    await this.#file?.commit();
    this.#file = undefined;
  }

  async close(): Promise<void> {
    await this.#file?.discard();
    await this.#leaveFolders(0);
  }

  async #beginTop(type: string, mode: number): Promise<void> {
    this.#hasBegun = true;
    const given = this.#destination.path;
    const path = await pathToReplace(this.#destination, type === "folder" ? "folder" : "file");
    if (type === "folder") await this.#enterFolder(Buffer.from(path ?? given), mode);
    else if (type !== "file") throw new ProtocolError("the guest sent neither a file nor a folder");
    else this.#file = await (path ? WholeFile.replacing(Buffer.from(path), mode) : WholeFile.inPlace(given));
  }

  async #pathOf(entry: Message): Promise<Buffer> {
    const depth = entry.integer("depth");
    const name = entry.bytes("name");
    const parent = depth > 0 ? this.#folders[depth - 1] : undefined;
    if (!parent || /^\.{0,2}$|[/\0]/.test(name.toString("latin1")))
      throw new ProtocolError("the guest sent an entry that is out of place");
    await this.#leaveFolders(depth);
    return Buffer.concat([parent.path, SLASH, name]);
  }

  async #enterFolder(path: Buffer, mode: number): Promise<void> {
    try {
      await mkdir(path, mode | OWNER_RIGHTS);
      const finalMode = (mode & OWNER_RIGHTS) === OWNER_RIGHTS ? undefined : (await lstat(path)).mode & mode;
      this.#folders.push({ path, finalMode });
    } catch (error) {
      if (!hasCode(error, "EEXIST")) throw error;
      if (!(await lstat(path)).isDirectory())
        throw new HearthError(
          "Failed",
          `${printable(path.toString())} is in the way of a folder; move it, or name another destination`,
        );
      this.#folders.push({ path });
    }
  }

  async #leaveFolders(depth: number): Promise<void> {
    for (const { path, finalMode } of this.#folders.splice(depth).reverse()) {
      if (finalMode !== undefined) await chmod(path, finalMode);
    }
  }
}
