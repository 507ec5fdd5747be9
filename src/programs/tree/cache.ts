// The trees in the cache. Each is named after its contents, and the link `tree` leads to the one in use.
import { readlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { unlessMissing } from "../../system/errors.ts";
import { listFolder, PARTIAL_SUFFIX, removeTree, unpublish } from "../../system/files.ts";
import { TREE_LINK } from "../../system/folders.ts";
import { readManifest, type TreeManifest } from "./manifest.ts";
import { RECIPE_ID } from "./recipe.ts";

/** The tree before the current one may still be in use by a command that is under way. */
const TREES_KEPT = 2;

export interface CachedTree {
  name: string;
  path: string;
  manifest: TreeManifest;
}

export function treesFolder(cache: string): string {
  return join(cache, "trees");
}

/** The tree in use, or else the latest, of those that have all that this version of hearth needs. */
export async function currentTree(cache: string): Promise<CachedTree | undefined> {
  return (await listTrees(cache)).find(({ manifest }) => manifest.recipe === RECIPE_ID);
}

/** Removes old trees, and whatever in `derivedFolders` was made from them and so starts with their names. */
export async function pruneTrees(cache: string, derivedFolders: string[]): Promise<void> {
  for (const { name, path } of (await listTrees(cache)).slice(TREES_KEPT)) {
    for (const folder of derivedFolders) {
      const derived = (await listFolder(folder)).filter((entry) => entry.startsWith(name));
      for (const entry of derived) await removeTree(join(folder, entry));
    }
    await unpublish(path);
  }
}

/**
 * The tree in use comes first, since a later one may be from an update that failed. The others follow, latest first.
 */
async function listTrees(cache: string): Promise<CachedTree[]> {
  const trees: CachedTree[] = [];
  for (const name of await listFolder(treesFolder(cache))) {
    const path = join(treesFolder(cache), name);
    const manifest = PARTIAL_SUFFIX.test(name) ? undefined : await readManifest(path);
    if (manifest) trees.push({ name, path, manifest });
  }
  const linked = await unlessMissing(readlink(join(cache, TREE_LINK)));
  const inUse = linked && basename(linked);
  trees.sort((a, b) => b.manifest.checkedAt.localeCompare(a.manifest.checkedAt));
  return [...trees.filter(({ name }) => name === inUse), ...trees.filter(({ name }) => name !== inUse)];
}
