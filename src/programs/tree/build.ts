// Makes a tree from Debian's current packages.

import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { flushTree, makeReadable, publish, removeTree } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { run } from "../../system/run.ts";
import { type Archive, type Package, requirePackage, withLibraries } from "../debian/archive.ts";
import { SECURITY_SUITE } from "../debian/suites.ts";
import { unpackPackages } from "../debian/unpack.ts";
import { type CachedTree, treesFolder } from "./cache.ts";
import { buildKitDisk } from "./kit-disk.ts";
import { readManifest, type TreeManifest, writeManifest } from "./manifest.ts";
import {
  BARE_PACKAGES,
  GO_PACKAGES,
  isUnused,
  KERNEL_METAPACKAGE,
  PACKAGES,
  RECIPE_ID,
  shortDigest,
  WORKER_PACKAGES,
} from "./recipe.ts";
import { writeWrappers } from "./wrappers.ts";

/** The tree of the packages that Debian has now. It is the same as `previous` if none has changed. */
export function treeFor(cache: string, archive: Archive, previous: CachedTree | undefined): string {
  if (previous) refuseRollback(previous.manifest, archive);
  // The worker image and the toolchain are named after the tree, so a fix to one of their packages also makes a new name.
  const others = [
    ...withLibraries(archive, WORKER_PACKAGES),
    ...GO_PACKAGES.map((name) => requirePackage(archive, name)),
  ];
  const hashes = [...choosePackages(archive), ...others].map(({ sha256 }) => sha256);
  return join(treesFolder(cache), shortDigest([RECIPE_ID, hashes]));
}

/** Makes `tree`, or notes that it is still current. `work` is a folder for the downloads, which the caller removes. */
export async function buildTree(tree: string, archive: Archive, work: string, progress: Progress): Promise<void> {
  const packages = choosePackages(archive);
  const manifest: TreeManifest = {
    version: 1,
    recipe: RECIPE_ID,
    packages: Object.fromEntries(packages.map(({ name, version }) => [name, version])),
    releaseDates: archive.dates,
    checkedAt: new Date().toISOString(),
  };
  if (await readManifest(tree)) return writeManifest(tree, manifest);
  await removeTree(tree);
  await publish(tree, async (root) => {
    await mkdir(root);
    await unpackPackages(packages, { root, work, exclude: isUnused, progress });
    await writeWrappers(root);
    await writeManifest(root, manifest);
    await makeReadable(root);
    await requireRunnable(root);
    progress("Indexing the kernel's modules");
    await buildKitDisk(root);
    await flushTree(root);
  });
}

function choosePackages(archive: Archive): Package[] {
  const kernel = requirePackage(archive, KERNEL_METAPACKAGE).depends.filter((name) => name.startsWith("linux-image-"));
  const bare = [...kernel, ...BARE_PACKAGES].map((name) => requirePackage(archive, name));
  return [...withLibraries(archive, Object.keys(PACKAGES)), ...bare];
}

/** An old release file keeps its valid signature, so a mirror could use one to take fixes away again. */
function refuseRollback({ releaseDates }: TreeManifest, { dates }: Archive): void {
  if (releaseDates[SECURITY_SUITE] && !dates[SECURITY_SUITE]) {
    throw new Error(
      `the apt sources no longer name ${SECURITY_SUITE}, so an update would drop its fixes; add it again`,
    );
  }
  for (const [suite, date] of Object.entries(dates)) {
    const known = releaseDates[suite];
    if (known && date < known) {
      throw new Error(`the mirror's ${suite} is from ${date}, older than the tree's ${known}; use a current mirror`);
    }
  }
}

async function requireRunnable(tree: string): Promise<void> {
  await run(join(tree, "bin", "true"), []).catch((error) => {
    throw new Error(
      `programs in the cache can't be run (${error.code ?? error.message}); set HEARTH_CACHE to a folder on a filesystem without noexec`,
    );
  });
}
