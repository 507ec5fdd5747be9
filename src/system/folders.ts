// Where the home and the cache are.
import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** In the home and in the cache, this link leads to the current tree of Debian's packages. */
export const TREE_LINK = "tree";

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

export function defaultHome(): string {
  return resolve(process.env.HEARTH_HOME || (isRoot() ? "/var/lib/hearth" : join(homedir(), ".local/state/hearth")));
}

export function cacheFolder(): string {
  return resolve(process.env.HEARTH_CACHE || (isRoot() ? "/var/cache/hearth" : join(homedir(), ".cache/hearth")));
}
