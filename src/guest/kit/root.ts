import { readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { run } from "../../system/run.ts";
import { RECIPE } from "./recipe.ts";

/** Makes an ext4 root at `image` from the files in `stage`, with the tools of `tree`. */
export async function makeRoot(
  tree: string,
  stage: string,
  image: string,
  { sizeMiB, journalMiB, inodes }: { sizeMiB: number; journalMiB: number; inodes: number },
): Promise<void> {
  const { features } = RECIPE.starter;
  await run(join(tree, "bin", "mke2fs"), [
    "-q",
    "-t",
    "ext4",
    "-L",
    "root",
    "-b",
    "4096",
    "-I",
    "256",
    "-N",
    `${inodes}`,
    "-m",
    "1",
    "-O",
    `none,${features.join(",")}`,
    "-J",
    `size=${journalMiB}`,
    "-E",
    "root_owner=0:0,no_copy_xattrs",
    "-d",
    stage,
    image,
    `${sizeMiB}M`,
  ]);
  // mke2fs copies each file's owner, who is whoever runs this.
  const entries = await readdir(stage, { recursive: true, withFileTypes: true });
  const paths = entries.map((entry) => relative(stage, join(entry.parentPath, entry.name)));
  const commands = paths.flatMap((path) => [`sif "/${path}" uid 0\n`, `sif "/${path}" gid 0\n`]);
  await run(join(tree, "bin", "debugfs"), ["-w", "-f", "-", image], { input: commands.join("") });
  await run(join(tree, "bin", "e2fsck"), ["-f", "-n", image]);
}
