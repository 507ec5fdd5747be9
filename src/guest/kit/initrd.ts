import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { LOADER, librariesOf, treeProgram } from "../../programs/tree/layout.ts";
import { NATIVE_NAME } from "../../system/native.ts";
import { type ArchiveEntry, cpioArchive } from "./cpio.ts";
import { moduleFiles } from "./modules.ts";
import { filesUnder, type GuestFiles, RECIPE } from "./recipe.ts";

/**
 * QEMU's microvm loads an initramfs at the very top of memory, where the firmware has put its ACPI tables. Only one
 * of whole pages leaves the last page to them.
 */
const PAGE_BYTES = 4096;

/** The initramfs. It is not compressed, since an emulated CPU copies far faster than it unpacks. */
export async function buildInitrd({
  tree,
  native,
  release,
  guest,
}: {
  tree: string;
  native: string;
  release: string;
  guest: GuestFiles;
}): Promise<Buffer> {
  const modules = `lib/modules/${release}`;
  const folders = ["dev", "proc", "sys", "root", "etc", "lib", "lib/modules", modules];
  const entries: ArchiveEntry[] = [
    ...[...folders, ".hearth", ".hearth/bin", ".hearth/lib", ".hearth/modules"].map((path) => folder(path, 0o755)),
    folder(".hearth/settings", 0o700),
    { kind: "device", path: "dev/console", mode: 0o600, major: 5, minor: 1 },
    { kind: "link", path: "etc/mtab", target: "/proc/mounts" },
    { kind: "link", path: "init", target: `.hearth/bin/${NATIVE_NAME}` },
    ...filesUnder(guest, "lib").map(([path, data]) =>
      file(`.hearth/lib/${path}`, path === "lease.sh" ? 0o755 : 0o644, data),
    ),
    ...(await moduleFiles(tree, release, RECIPE.modules)).map(([name, data]) =>
      file(`${modules}/${name}`, 0o644, data),
    ),
    { kind: "link", path: ".hearth/bin/modprobe", target: "busybox" },
    ...(await programEntries(tree)),
    file(`.hearth/bin/${NATIVE_NAME}`, 0o755, await readFile(native)),
  ];
  return cpioArchive(entries, PAGE_BYTES);
}

async function programEntries(tree: string): Promise<ArchiveEntry[]> {
  const sources = new Map([["lib/ld.so", join(tree, LOADER)]]);
  for (const name of ["busybox", ...RECIPE.programs]) sources.set(`bin/${name}`, await treeProgram(tree, name));
  for (const name of RECIPE.programs) {
    for (const library of await librariesOf(tree, name)) sources.set(`lib/${basename(library)}`, library);
  }
  return Promise.all([...sources].map(async ([path, from]) => file(`.hearth/${path}`, 0o755, await readFile(from))));
}

function folder(path: string, mode: number): ArchiveEntry {
  return { kind: "folder", path, mode };
}

function file(path: string, mode: number, data: string | Buffer): ArchiveEntry {
  return { kind: "file", path, mode, data };
}
