// Where things are in a folder of unpacked Debian packages.

import { basename, join } from "node:path";
import { ARCHITECTURE } from "../../system/architecture.ts";
import { exists } from "../../system/files.ts";
import { run } from "../../system/run.ts";

export const LIBRARIES = `usr/lib/${ARCHITECTURE.triplet}`;
export const LOADER = `${LIBRARIES}/${ARCHITECTURE.loader}`;

/** The packaged file itself. Only a static one runs on the host without its wrapper. */
export async function treeProgram(tree: string, name: string): Promise<string> {
  for (const folder of ["usr/bin", "usr/sbin", "usr/libexec", "usr/lib/openssh"]) {
    if (await exists(join(tree, folder, name))) return join(tree, folder, name);
  }
  throw new Error(`Debian's packages have no program ${name}`);
}

/** The paths of the libraries that a program loads. Each is the tree's, never the host's. */
export async function librariesOf(tree: string, name: string): Promise<string[]> {
  const args = ["--inhibit-cache", "--library-path", LIBRARIES, "--list", await treeProgram(tree, name)];
  const listing = await run(join(tree, LOADER), args, { cwd: tree, env: { LD_PRELOAD: "" } });
  return [...listing.matchAll(/^\s*(lib\S+) => /gm)].map(([, library = ""]) =>
    join(tree, LIBRARIES, basename(library)),
  );
}
