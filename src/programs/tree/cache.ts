// The trees in the cache. Each is named after its contents, and the link `tree` leads to the one in use.
import { join } from "node:path";
import { listFolder, PARTIAL_SUFFIX, removeTree, unpublish } from "../../system/files.ts";
import { readManifest, type TreeManifest } from "./manifest.ts";
import { RECIPE_ID } from "./recipe.ts";

/** The one before the current may still be in use by a command that is under way. */
const TREES_KEPT = 2;

export interface CachedTree {
  name: string;
  path: string;
  manifest: TreeManifest;
}

export function treesFolder(cache: string): string {
  return join(cache, "trees");
}

/** The latest tree that has all that this version of hearth needs. */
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

/** The latest comes first. */
async function listTrees(cache: string): Promise<CachedTree[]> {
  const trees: CachedTree[] = [];
  for (const name of await listFolder(treesFolder(cache))) {
    const path = join(treesFolder(cache), name);
    const manifest = PARTIAL_SUFFIX.test(name) ? undefined : await readManifest(path);
    if (manifest) trees.push({ name, path, manifest });
  }
  return trees.sort((a, b) => b.manifest.checkedAt.localeCompare(a.manifest.checkedAt));
}
