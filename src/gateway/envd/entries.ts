// Files as E2B describes and makes them. As in E2B, file calls have root's rights. A call's user only gives the home
// that relative paths start from, and the owner of new files.

import { posix } from "node:path";
import type { FileStats } from "../../client/guest/files.ts";
import type { Vm } from "../../client/vm.ts";
import { hasCode } from "../../system/errors.ts";
import type { Account, Guest } from "./guests.ts";

/** A file's metadata are its extended attributes with this prefix. */
const METADATA = "e2b.";

export function attributesOf(metadata: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(metadata).map(([name, value]) => [METADATA + name, value]));
}

function permissionsOf(stats: FileStats): string {
  const type = (stats.isDirectory() && "d") || (stats.isSymbolicLink() && "L") || "-";
  return type + [..."rwxrwxrwx"].map((letter, index) => (stats.mode & (0o400 >> index) ? letter : "-")).join("");
}

/** `stats` are the path's own. A link is described by what it leads to. */
export async function describeEntry(guest: Guest, path: string, stats?: FileStats): Promise<object> {
  const { vm } = guest;
  const own = stats ?? (await vm.lstat(path));
  const symlinkTarget = own.isSymbolicLink() ? await vm.realpath(path).catch(() => vm.readlink(path)) : undefined;
  const shown = symlinkTarget ? await vm.stat(path).catch(() => own) : own;
  const { users, groups } = await guest.accounts();
  const metadata = Object.entries(shown.attributes).flatMap(([name, value]) =>
    name.startsWith(METADATA) ? [[name.slice(METADATA.length), value]] : [],
  );
  return {
    name: posix.basename(path),
    path,
    type:
      (shown.isDirectory() && "FILE_TYPE_DIRECTORY") ||
      (shown.isSymbolicLink() && "FILE_TYPE_SYMLINK") ||
      "FILE_TYPE_FILE",
    size: `${own.size}`,
    mode: shown.mode & 0o777,
    permissions: permissionsOf(own),
    owner: users.find(({ uid }) => uid === own.uid)?.name ?? `${own.uid}`,
    group: groups.get(own.gid) ?? `${own.gid}`,
    modifiedTime: own.mtime,
    symlinkTarget,
    metadata: Object.fromEntries(metadata),
  };
}

/** Makes a folder and those above it, for the account. Resolves to false if it was there. */
export async function makeFolders(vm: Vm, path: string, account: Account): Promise<boolean> {
  try {
    await vm.mkdir(path, { mode: 0o755 });
  } catch (error) {
    if (hasCode(error, "EEXIST")) return false;
    if (!hasCode(error, "ENOENT")) throw error;
    await makeFolders(vm, posix.dirname(path), account);
    // Another call may have made the parent meanwhile, but a link that leads nowhere stays in the way.
    await vm.stat(posix.dirname(path));
    return makeFolders(vm, path, account);
  }
  await vm.chown(path, account.uid, account.gid);
  return true;
}
