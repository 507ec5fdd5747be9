// The scripts in a tree's bin/. Each runs one program on the tree's own loader and libraries, wherever the tree is.

import { mkdir, symlink, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { ARCHITECTURE } from "../../system/architecture.ts";
import { LIBRARIES, LOADER, treeProgram } from "./layout.ts";
import { PROGRAMS } from "./recipe.ts";

/** What a program must be told, so that it uses the tree's files and not those at the same paths on the host. */
interface Relocation {
  environment?: string;
  loaderOptions?: string;
  arguments?: string;
}

const QEMU_MODULES = `QEMU_MODULE_DIR="$tree/${LIBRARIES}/qemu"`;

const RELOCATIONS: Record<string, Relocation> = {
  [`qemu-system-${ARCHITECTURE.kernel}`]: {
    environment: QEMU_MODULES,
    arguments: '-L "$tree/usr/share/qemu" -L "$tree/usr/share/seabios"',
  },
  "qemu-img": { environment: QEMU_MODULES },
  mke2fs: { environment: 'MKE2FS_CONFIG="$tree/etc/mke2fs.conf"' },
  // tar runs gzip.
  tar: { environment: 'PATH="$tree/bin:$PATH"' },
  // ssh refuses to run for a user whom it can't look up, and the tree's C library can't ask the host's directory service.
  ssh: { loaderOptions: "--preload libnss_wrapper.so" },
};

export async function writeWrappers(tree: string): Promise<void> {
  await mkdir(join(tree, "bin"));
  await mkdir(join(tree, "loaders"));
  for (const name of PROGRAMS) {
    // A process is named after the file that was run, so each program has its own link to the loader.
    await symlink(join("..", LOADER), join(tree, "loaders", name));
    const program = relative(tree, await treeProgram(tree, name));
    await writeFile(join(tree, "bin", name), wrapperScript(name, program), { mode: 0o755 });
  }
}

function wrapperScript(name: string, program: string): string {
  const relocation = RELOCATIONS[name] ?? {};
  const words = [
    relocation.environment,
    `exec "$tree/loaders/${name}" --inhibit-cache`,
    // The loader expands $ORIGIN after it has split the list, so the tree's path may hold a colon.
    `--library-path '$ORIGIN/../lib/${ARCHITECTURE.triplet}'`,
    relocation.loaderOptions,
    `"$tree/${program}"`,
    relocation.arguments,
    '"$@"',
  ];
  return `#!/bin/sh\ntree=\${0%/bin/*}\n${words.filter(Boolean).join(" ")}\n`;
}
