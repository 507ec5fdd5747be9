// The home's own copies of tree, programs, boot kit and build, so that the cache or the package can go at any time.

import { cp, mkdir, readFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Setup } from "../../cache/setup.ts";
import { assetPath, assetRoot } from "../../system/assets.ts";
import { unlessMissing } from "../../system/errors.ts";
import { exists, flushTree, linkOrCopy, listFolder, publish, removeTree, sha256File } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { nativeDigest, nativePath } from "../../system/native.ts";
import { chosenProgram } from "../../system/run.ts";
import { preferTreeEtcd } from "./etcd.ts";
import { dropUnusedTrees, stockTree } from "./trees.ts";

const HASHED_UP_TO_BYTES = 8 * 2 ** 20;

export interface Stock {
  tree: string;
  kit: string;
  build: string;
  /** Changes whenever a program does. */
  digest: string;
}

export async function stockHome(home: Home, setup: Setup): Promise<Stock> {
  for (const folder of [home.bin, home.kits, home.builds, home.logs]) await mkdir(folder, { recursive: true });
  const tree = await stockTree(home, setup.tree);
  const etcd = chosenProgram("etcd");
  if (!etcd) await preferTreeEtcd(home);
  const programs = { ...setup.programs, ...setup.firecracker.programs, ...(etcd && { etcd }) };
  const versions = [tree];
  const native = nativePath(home.root);
  await mkdir(dirname(native), { recursive: true });
  const copies = Object.entries(programs).map(([name, source]) => ({ source, path: join(home.bin, name) }));
  for (const { source, path } of [...copies, { source: setup.native, path: native }]) {
    const [wanted, kept] = await Promise.all([stat(source), unlessMissing(stat(path))]);
    const version = await versionOf(source, wanted);
    if (!kept || (await versionOf(path, kept)) !== version) {
      await publish(path, async (partial) => linkOrCopy(await realpath(source), partial));
    }
    versions.push(`${basename(path)}:${version}`);
  }

  const kit = basename(setup.kit);
  await ensureFolder(join(home.kits, kit), async (partial) => {
    await mkdir(partial);
    for (const name of await listFolder(setup.kit)) await linkOrCopy(join(setup.kit, name), join(partial, name));
  });
  const build = (await readFile(assetPath("build-id"), "utf8")).trim();
  await ensureFolder(join(home.builds, build), async (partial) => {
    await cp(assetRoot(), partial, { recursive: true, filter: (path) => path !== assetPath("types") });
    await flushTree(partial);
  });
  return { tree, kit, build, digest: versions.join() };
}

/** For after the components have been restarted from the current stock. */
export async function dropOldStock(home: Home, { tree, kit, build }: Stock): Promise<void> {
  await dropUnusedTrees(home, tree);
  for (const [folder, current] of [
    [home.kits, kit],
    [home.builds, build],
    [home.native, nativeDigest()],
  ] as const) {
    for (const name of await listFolder(folder)) if (name !== current) await removeTree(join(folder, name));
  }
}

/** Two releases of a small program may well have one size, and a large one takes too long to hash. */
async function versionOf(path: string, { size }: { size: number }): Promise<string> {
  return size <= HASHED_UP_TO_BYTES ? sha256File(path) : `${size}`;
}

async function ensureFolder(path: string, make: (partial: string) => Promise<void>): Promise<void> {
  if (!(await exists(path))) await publish(path, make);
}
