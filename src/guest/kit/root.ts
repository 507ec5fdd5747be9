import { readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { run } from "../../system/run.ts";
import { RECIPE } from "./recipe.ts";

/** The options with which mke2fs makes a root that the boot kit can grow. */
export function rootOptions(journalMiB: number): string[] {
  return [
    "-q",
    "-t",
    "ext4",
    "-L",
    "root",
    "-b",
    "4096",
    "-I",
    "256",
    "-m",
    "1",
    "-O",
    `none,${RECIPE.starter.features.join(",")}`,
    "-J",
    `size=${journalMiB}`,
    "-E",
    "root_owner=0:0,no_copy_xattrs",
  ];
}

/** Makes an ext4 root at `image` from the files in `stage`, with the tools of `tree`. */
export async function makeRoot(
  tree: string,
  stage: string,
  image: string,
  { sizeMiB, journalMiB, inodes }: { sizeMiB: number; journalMiB: number; inodes: number },
): Promise<void> {
  const options = [...rootOptions(journalMiB), "-N", `${inodes}`, "-d", stage];
  await run(join(tree, "bin", "mke2fs"), [...options, image, `${sizeMiB}M`]);
  // mke2fs copies each file's owner, who is whoever runs this.
  const entries = await readdir(stage, { recursive: true, withFileTypes: true });
  const paths = entries.map((entry) => relative(stage, join(entry.parentPath, entry.name)));
  const commands = paths.flatMap((path) => [`sif "/${path}" uid 0\n`, `sif "/${path}" gid 0\n`]);
  await run(join(tree, "bin", "debugfs"), ["-w", "-f", "-", image], { input: commands.join("") });
  await run(join(tree, "bin", "e2fsck"), ["-f", "-n", image]);
}
