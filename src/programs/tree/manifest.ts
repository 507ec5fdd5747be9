import { join } from "node:path";
import { readJson, writeAtomic } from "../../system/files.ts";

const MANIFEST_FILE = "tree.json";

/** tree.json: what a tree was made from. */
export interface TreeManifest {
  version: 1;
  recipe: string;
  /** Each package's version, by its name. */
  packages: Record<string, string>;
  /** The date of each suite's release file, when the packages were last found to be current. */
  releaseDates: Record<string, string>;
  checkedAt: string;
}

export function readManifest(tree: string): Promise<TreeManifest | undefined> {
  return readJson(join(tree, MANIFEST_FILE));
}

export function writeManifest(tree: string, manifest: TreeManifest): Promise<void> {
  return writeAtomic(join(tree, MANIFEST_FILE), `${JSON.stringify(manifest, null, 2)}\n`, 0o644);
}
