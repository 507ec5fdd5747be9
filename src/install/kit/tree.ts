import { basename, join } from "node:path";
import { exists } from "../../system/files.ts";
import { run } from "../../system/run.ts";

// A tree is a folder of unpacked Debian packages. Debian 13 has under /usr what Debian 12 has at the top.
const PROGRAM_FOLDERS = ["usr/bin", "usr/sbin", "bin", "sbin"];
const LIBRARY_FOLDERS = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"];

export async function findInTree(tree: string, folders: string[], name: string): Promise<string> {
  for (const folder of folders) {
    const path = join(tree, folder, name);
    if (await exists(path)) return path;
  }
  throw new Error(`Debian's packages have no ${name} in ${folders.join(" or ")}`);
}

export function treeProgram(tree: string, name: string): Promise<string> {
  return findInTree(tree, PROGRAM_FOLDERS, name);
}

export function treeLoader(tree: string): Promise<string> {
  return findInTree(tree, LIBRARY_FOLDERS, "ld-linux-x86-64.so.2");
}

/** Runs one of the tree's dynamically linked programs on the tree's own libraries. */
export async function runFromTree(tree: string, name: string, args: string[]): Promise<string> {
  return runLoader(tree, [await treeProgram(tree, name), ...args]);
}

/** The paths of the libraries that a program loads. Each is the tree's, never the host's. */
export async function librariesOf(tree: string, name: string): Promise<string[]> {
  const listing = await runLoader(tree, ["--list", await treeProgram(tree, name)]);
  const needed = [...listing.matchAll(/^\s*(lib\S+) => /gm)].map((match) => basename(match[1] ?? ""));
  return Promise.all(needed.map((library) => findInTree(tree, LIBRARY_FOLDERS, library)));
}

async function runLoader(tree: string, args: string[]): Promise<string> {
  // Relative folders, since the tree's own path may contain the separator.
  const options = ["--inhibit-cache", "--library-path", LIBRARY_FOLDERS.join(":")];
  return run(await treeLoader(tree), [...options, ...args], { cwd: tree, env: { LD_PRELOAD: "" } });
}
