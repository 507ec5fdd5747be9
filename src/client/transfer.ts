// What copies to and from a guest share, whether the guest's agent or SSH carries them.
import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { replaceablePath } from "../system/destination.ts";
import { unlessMissing } from "../system/errors.ts";
import { HearthError } from "./errors.ts";

const MAX_SKIPS_NAMED = 5;

export interface TransferOptions {
  /** Whose rights to use in the guest, and who owns what is made there. By default root. */
  user?: string | number;
  signal?: AbortSignal;
  /** Hears how many bytes have been copied so far. */
  onProgress?: (bytes: number) => void;
}
export const TRANSFER_OPTIONS = ["user", "signal", "onProgress"];

/** Where a download goes. */
export interface Destination {
  path: string;
  /** Only for a path that the user gave. A link at any other may have come from a guest, in an earlier copy. */
  followsLink: boolean;
}

/** As with cp, a folder receives the source under its own `name`. */
export async function destinationOf(to: string, name: string): Promise<Destination> {
  const goesInside = name !== "." && (await unlessMissing(stat(to)))?.isDirectory() === true;
  return goesInside ? { path: join(to, name), followsLink: false } : { path: to, followsLink: true };
}

/** Undefined for what must be written in place, such as a device. */
export async function pathToReplace(
  { path, followsLink }: Destination,
  source: "file" | "folder",
): Promise<string | undefined> {
  return followsLink ? replaceablePath(source === "folder" ? resolve(path) : path) : path;
}

/** As with scp, what can't be read is skipped, and the copy fails once all else is done. */
export class Skips {
  readonly #causes: string[] = [];
  #count = 0;

  add(cause: string): void {
    if (this.#count++ < MAX_SKIPS_NAMED) this.#causes.push(cause);
  }

  throwIfAny(): void {
    if (this.#count === 0) return;
    const more = this.#count > MAX_SKIPS_NAMED ? `; and ${this.#count - MAX_SKIPS_NAMED} more` : "";
    throw new HearthError("Incomplete", `all was copied but: ${this.#causes.join("; ")}${more}`);
  }
}
