// The read-only disk that every guest on the boot kit has: all of its kernel's modules, and programs that few boots need.
// It is part of the tree, so that it stays for as long as a saved guest of that kernel does.
import { chmod, copyFile, mkdir, rename, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { listFolder, removeTree } from "../../system/files.ts";
import { run } from "../../system/run.ts";
import { LOADER, librariesOf, treeProgram } from "./layout.ts";

export const KIT_DISK_FILE = "kit-disk.img";

export const KIT_DISK_TOOLS = ["mke2fs", "rsync", "sftp-server"];
/** Where native/guest/system/kitdisk.go has the disk's tools. */
const IN_GUEST = "/.hearth/modules/tools";
/** A guest that moves to another host keeps the size that it booted with, so every such disk has the same. */
const SIZE = "128M";

export async function buildKitDisk(tree: string): Promise<void> {
  const modules = join(tree, "usr/lib/modules");
  const [release = ""] = await listFolder(modules);
  await run(join(tree, "bin", "depmod"), ["--basedir", join(tree, "usr"), "--config", "/dev/null", release]);

  const stage = join(tree, "kit-disk");
  await layOutTools(tree, join(stage, "tools"));
  await rename(join(modules, release), join(stage, release));
  await run(join(tree, "bin", "chmod"), ["-R", "a+rX", stage]);
  const image = join(tree, KIT_DISK_FILE);
  const format = ["-q", "-t", "ext4", "-b", "4096", "-N", "4096", "-O", "^has_journal,^resize_inode,^metadata_csum"];
  await writeFile(image, "");
  await run(join(tree, "bin", "mke2fs"), [...format, "-E", "no_copy_xattrs", "-d", stage, image, SIZE]);
  await chmod(image, 0o444);
  await rename(join(stage, release), join(modules, release));
  await removeTree(stage);
}

/** Each runs on the disk's own libraries, so it works in any root. */
async function layOutTools(tree: string, folder: string): Promise<void> {
  await mkdir(join(folder, "bin"), { recursive: true });
  await mkdir(join(folder, "lib"));
  await copyFile(join(tree, LOADER), join(folder, "lib", "ld.so"));
  for (const name of KIT_DISK_TOOLS) {
    for (const path of [await treeProgram(tree, name), ...(await librariesOf(tree, name))]) {
      await copyFile(path, join(folder, "lib", basename(path)));
    }
    const command = `${IN_GUEST}/lib/ld.so --inhibit-cache --library-path ${IN_GUEST}/lib ${IN_GUEST}/lib/${name}`;
    await writeFile(join(folder, "bin", name), `#!/.hearth/bin/busybox sh\nexec ${command} "$@"\n`, { mode: 0o755 });
  }
}
