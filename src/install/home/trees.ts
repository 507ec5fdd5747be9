// The home's own trees. The link `tree` leads to the current one, and others stay while something rests on them.
import { chmod, mkdir } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { exists, flushTree, listFolder, publish, removeTree, replaceSymlink, unpublish } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { run } from "../../system/run.ts";
import { treesInUse } from "../../vmm/host.ts";

/** Makes a copy of the cache's `tree` the home's current one, and returns its name. */
export async function stockTree(home: Home, tree: string): Promise<string> {
  const name = basename(tree);
  const copy = join(home.trees, name);
  await mkdir(home.trees, { recursive: true });
  // A VMM is given its tree as an open folder, and this keeps it from climbing out.
  await chmod(home.trees, 0o700);
  if (!(await exists(copy))) {
    await publish(copy, async (partial) => {
      const cp = (how: string): Promise<string> =>
        run(join(tree, "bin", "cp"), ["--recursive", "--no-dereference", "--preserve=mode", how, "--", tree, partial]);
      // Hard links fail across filesystems, and to another user's files.
      await cp("--link").catch(async () => {
        await removeTree(partial);
        await cp("--reflink=auto");
      });
      await flushTree(partial);
    });
  }
  await replaceSymlink(home.tree, relative(home.root, copy));
  return name;
}

/** Removes each tree but the current one that no run and no memory snapshot names. */
export async function dropUnusedTrees(home: Home, current: string): Promise<void> {
  const others = (await listFolder(home.trees)).filter((name) => name !== current);
  if (others.length === 0) return;
  const used = await treesInUse(home);
  for (const name of others) if (!used.has(name)) await unpublish(join(home.trees, name));
}
