// A root filesystem of Debian's packages that were unpacked, and not installed.

import { mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { treeProgram } from "../programs/tree/layout.ts";
import { exists } from "../system/files.ts";
import { run } from "../system/run.ts";

export async function linkIfAbsent(root: string, target: string, path: string): Promise<void> {
  await mkdir(dirname(join(root, path)), { recursive: true });
  if (!(await exists(join(root, path)))) await symlink(target, join(root, path));
}

/** Does what the packages' scripts would have done. busybox stands in for every command that no package brings. */
export async function completeRoot(root: string): Promise<void> {
  await linkIfAbsent(root, "/run", "var/run");
  await linkIfAbsent(root, "/proc/mounts", "etc/mtab");
  // Debian 13 expects its base system to have merged these into /usr.
  for (const folder of ["bin", "sbin", "lib", "lib64"]) await linkIfAbsent(root, `usr/${folder}`, folder);

  const applets = (await run(await treeProgram(root, "busybox"), ["--list-full"])).trim().split("\n");
  for (const path of applets.filter((each) => !/(^|\/)(init|linuxrc)$/.test(each))) {
    const packaged = await treeProgram(root, path.replace(/.*\//, "")).catch(() => undefined);
    if (!packaged) await linkIfAbsent(root, "/.hearth/bin/busybox", path);
  }
  const authorities = join(root, "usr/share/ca-certificates/mozilla");
  const certificates = (await readdir(authorities)).sort().map((name) => readFile(join(authorities, name), "utf8"));
  await writeFile(join(root, "etc/ssl/certs/ca-certificates.crt"), (await Promise.all(certificates)).join("\n"));
}
