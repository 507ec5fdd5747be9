// The virtiofsd behind each of a run's shared folders. native/launch/folders.go starts it.
import { realpath, stat } from "node:fs/promises";
import type { RunFolder } from "../api/v1alpha1/microvm.ts";
import { privateNetworkFix } from "../network/fix.ts";
import { unlessMissing } from "../system/errors.ts";
import { cacheFolder } from "../system/folders.ts";
import { MIB } from "../system/quantity.ts";
import { requireProgram, run } from "../system/run.ts";

/** What one virtiofsd may need, with the kernel's records of the files that it has open. */
export const FOLDER_OVERHEAD_BYTES = 256 * MIB;

const FIRST_FD = 65;
const ALL_IDS = 2 ** 32 - 1;

/** The `folderSettings` of the launcher. */
export interface FolderLaunch {
  path: string;
  hidden: string[];
  argv: string[];
  fd: number;
}

/** The name by which the guest mounts the folder at this place in the MicroVM's spec. */
export function folderTag(index: number): string {
  return `folder${index}`;
}

/** The home has the installation's keys and every guest's disks, and the cache has programs that the host runs. */
async function ownFolders(home: string): Promise<string[]> {
  const found = await Promise.all([home, cacheFolder()].map((folder) => unlessMissing(realpath(folder))));
  return found.filter((folder) => folder !== undefined);
}

/** `path` is a real path. */
export async function requireShareable(path: string, home: string): Promise<void> {
  if (path === "/" || (await ownFolders(home)).some((own) => isWithin(path, own)))
    throw new Error(`${path} can't be shared, since it is hearth's own or the root`);
}

export async function prepareFolder(folder: RunFolder, index: number, home: string): Promise<FolderLaunch> {
  const path = folder.hostPath.replace(/(?<=.)\/+$/, "");
  const real = await unlessMissing(realpath(path));
  if (!real || !(await stat(real)).isDirectory()) throw new Error(`its host has no folder ${path} to share`);
  if (real !== path) throw new Error(`${path} leads to ${real}; a SharedFolder must have the real path`);
  await requireShareable(path, home);
  await run("unshare", ["--user", "--map-root-user", "--mount", requireProgram("true")]).catch(async () => {
    throw new Error(`a shared folder needs a user namespace; ${await privateNetworkFix()}`);
  });

  // In its user namespace the folder's owner is 0. Whoever writes in the guest, the file becomes that owner's.
  const translations = ["--translate-uid", "--translate-gid"].flatMap((option) => [
    `${option}=squash-guest:0:0:${ALL_IDS}`,
    `${option}=host:0:${folder.uid}:1`,
  ]);
  const argv = [
    requireProgram("virtiofsd"),
    "--fd=3",
    "--shared-dir=/tmp/folder",
    "--sandbox=namespace",
    "--inode-file-handles=never",
    "--cache=auto",
    "--log-level=error",
    ...translations,
    ...(folder.readOnly ? ["--readonly"] : []),
  ];
  // One may lie within the other, and so has to be hidden first.
  const hidden = (await ownFolders(home)).filter((own) => isWithin(own, path)).sort((a, b) => b.length - a.length);
  return { path, hidden, argv, fd: FIRST_FD + index };
}

function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(`${folder}/`);
}
