// An image's files, merged in memory. Links are resolved here and never by the host, so no layer
// can name a host file, and owners, devices and capabilities need no privilege.
import { ImageRefused } from "../job.ts";
import { shown, type TarEntry } from "./tar.ts";

const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";
const MAX_LINKS_FOLLOWED = 40;
const MAX_NAME_BYTES = 255;
const MAX_PATH_BYTES = 4095;
const MAX_ID = 2 ** 32 - 2;

export type Attributes = Pick<TarEntry, "mode" | "uid" | "gid" | "mtime" | "xattrs">;

const NO_XATTRS: Attributes["xattrs"] = [];

export interface Folder extends Attributes {
  type: "folder";
  /** `layer` is the last one that wrote the entry or anything below it. */
  entries: Map<string, { inode: Inode; layer: number }>;
}

/** Hard links share one of these. */
export type Inode =
  | Folder
  | (Attributes & { type: "file"; size: number; stored: string })
  | (Attributes & { type: "symlink"; target: string })
  | (Attributes & { type: "char" | "block" | "fifo"; device: TarEntry["device"] });

export function rootOwned(mode: number): Attributes {
  return { mode, uid: 0, gid: 0, mtime: 0, xattrs: [] };
}

export function emptyFolder(mode = 0o755): Folder {
  return { type: "folder", entries: new Map(), ...rootOwned(mode) };
}

/** Applies one entry of a layer. `store` keeps a file's content, and says where. */
export async function applyEntry(
  root: Folder,
  layer: number,
  entry: TarEntry,
  store: () => Promise<string>,
): Promise<void> {
  const parents = namesIn(entry.path);
  const name = parents.pop();
  const attributes = attributesOf(entry);
  if (name === undefined) {
    if (entry.type !== "folder") throw refusal(entry.path, "would replace the root folder");
    Object.assign(root, attributes);
    return;
  }
  if (name.startsWith(WHITEOUT)) {
    const folder = findFolder(root, parents, name === OPAQUE ? layer : undefined);
    if (folder) hide(folder, name === OPAQUE ? [...folder.entries.keys()] : [name.slice(WHITEOUT.length)], layer);
    return;
  }
  const folder = findFolder(root, parents, layer);
  if (!folder) throw refusal(entry.path, "lies under something that is not a folder");
  const before = folder.entries.get(name)?.inode;

  async function make(): Promise<Inode> {
    const { type, size, device, linkTarget } = entry;
    if (type === "folder") return Object.assign(before?.type === "folder" ? before : emptyFolder(), attributes);
    if (type === "file") {
      // Naming each field keeps the object compact, and an image may have a million.
      const { mode, uid, gid, mtime, xattrs } = attributes;
      return { type, size, stored: await store(), mode, uid, gid, mtime, xattrs };
    }
    if (type === "hardlink") return linkedInode(root, entry);
    if (type !== "symlink") return { type, device, ...attributes };
    if (!linkTarget || linkTarget.length > MAX_PATH_BYTES || linkTarget.includes("\0"))
      throw refusal(entry.path, "is a link with no valid target");
    return { type, target: linkTarget, ...attributes, mode: 0o777 };
  }
  folder.entries.set(name, { inode: await make(), layer });
}

function namesIn(path: string): string[] {
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..")) throw refusal(path, 'has ".." in it, which could lead out of the image');
  if (path.length > MAX_PATH_BYTES || path.includes("\0") || names.some((name) => name.length > MAX_NAME_BYTES))
    throw refusal(path, "is not a name that Linux allows");
  return names;
}

function attributesOf({ path, mode, uid, gid, mtime, xattrs }: TarEntry): Attributes {
  if (![uid, gid].every((id) => id >= 0 && id <= MAX_ID)) throw refusal(path, "has an owner that Linux does not allow");
  return { mode, uid, gid, mtime, xattrs: xattrs.length > 0 ? xattrs : NO_XATTRS };
}

/** Follows links as the guest would. With a `layer`, it makes missing folders and marks the way as that layer's. */
function findFolder(root: Folder, names: string[], layer?: number): Folder | undefined {
  const ahead = [...names];
  let trail: Folder[] = [];
  let links = 0;
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === "..") trail.pop();
    if (name === ".." || name === "." || name === "") continue;
    const { entries } = trail.at(-1) ?? root;
    const inode = entries.get(name)?.inode ?? (layer === undefined ? undefined : emptyFolder());
    if (inode?.type === "folder") {
      if (layer !== undefined) entries.set(name, { inode, layer });
      trail.push(inode);
    } else if (inode?.type === "symlink" && links++ < MAX_LINKS_FOLLOWED) {
      if (inode.target.startsWith("/")) trail = [];
      ahead.unshift(...inode.target.split("/"));
    } else {
      return undefined;
    }
  }
  return trail.at(-1) ?? root;
}

/** A whiteout hides only what lower layers made, wherever it comes in its own. */
function hide(folder: Folder, names: string[], layer: number): void {
  for (const name of names) {
    const entry = folder.entries.get(name);
    if (entry?.layer !== layer) folder.entries.delete(name);
    else if (entry.inode.type === "folder") hide(entry.inode, [...entry.inode.entries.keys()], layer);
  }
}

function linkedInode(root: Folder, { path, linkTarget }: TarEntry): Inode {
  const parents = namesIn(linkTarget);
  const name = parents.pop();
  const inode = name === undefined ? undefined : findFolder(root, parents)?.entries.get(name)?.inode;
  if (inode && inode.type !== "folder") return inode;
  throw refusal(path, `is a hard link to ${shown(linkTarget)}, which is not a file of the image`);
}

function refusal(path: string, cause: string): ImageRefused {
  return new ImageRefused(`${shown(path)} ${cause}; build the image again without it`);
}
