import { chmod, copyFile, mkdir, symlink, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { librariesOf, treeProgram } from "../../programs/tree/layout.ts";
import { run } from "../../system/run.ts";
import { filesUnder, type GuestFiles, RECIPE } from "./recipe.ts";
import { makeRoot } from "./root.ts";

const FOLDERS = {
  755: [
    ".hearth",
    "bin",
    "dev",
    "etc",
    "home",
    "mnt",
    "opt",
    "proc",
    "run",
    "sbin",
    "srv",
    "sys",
    "usr",
    "usr/bin",
    "usr/sbin",
    "usr/local",
    "usr/local/bin",
    "var",
    "var/cache",
    "var/lib",
    "var/log",
    "usr/lib",
    "usr/lib/e2fsprogs",
  ],
  700: ["root", "root/.ssh"],
  1777: ["tmp", "var/tmp"],
};
const LINKS = { "etc/mtab": "/proc/mounts", "var/run": "/run" };

/** Makes the `starter` root filesystem at `image`, laying its files out in the new folder `stage`. */
export async function buildStarter(tree: string, guest: GuestFiles, stage: string, image: string): Promise<void> {
  await layOut(tree, guest, stage);
  await makeRoot(tree, stage, image, RECIPE.starter);
}

async function layOut(tree: string, guest: GuestFiles, stage: string): Promise<void> {
  await mkdir(stage);
  for (const [mode, paths] of Object.entries(FOLDERS)) {
    for (const path of paths) {
      await mkdir(join(stage, path));
      await chmod(join(stage, path), mode);
    }
  }
  for (const [path, data] of filesUnder(guest, "starter")) {
    await writeFile(join(stage, path), data);
    await chmod(join(stage, path), path === "etc/shadow" ? 0o600 : path.startsWith("sbin/") ? 0o755 : 0o644);
  }
  // These programs go on the disk and not in the initramfs, where every boot would pay for them. The kit has most of
  // their libraries.
  const inKit = (await Promise.all(RECIPE.programs.map((name) => librariesOf(tree, name)))).flat();
  for (const name of RECIPE.starter.programs) {
    const libraries = (await librariesOf(tree, name)).filter((path) => !inKit.includes(path));
    for (const path of [await treeProgram(tree, name), ...libraries]) {
      await copyFile(path, join(stage, "usr/lib/e2fsprogs", basename(path)));
    }
  }
  // The commands are links to the kit's busybox, which is already in memory. Without /sbin/init, the kit stays init.
  const applets = (await run(await treeProgram(tree, "busybox"), ["--list-full"])).trim().split("\n");
  const commands = new Set(["bin/busybox", ...applets.filter((path) => !/(^|\/)(init|linuxrc)$/.test(path))]);
  for (const path of commands) await symlink("/.hearth/bin/busybox", join(stage, path));
  for (const [path, target] of Object.entries(LINKS)) await symlink(target, join(stage, path));
}
