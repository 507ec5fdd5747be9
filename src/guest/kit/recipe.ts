import { createHash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { assetPath } from "../../system/assets.ts";

/** With the tree, hearth-native and the files in guest/, this names a kit. Raise `revision` when the code here makes a different one. */
export const RECIPE = {
  revision: 5,
  programs: ["dropbear", "resize2fs"],
  modules: [
    "virtio_mmio",
    "virtio_pci",
    "virtio_blk",
    "virtio_net",
    "virtio-rng",
    "virtio_balloon",
    "button",
    "evdev",
    "vmw_vsock_virtio_transport",
  ],
  starter: {
    programs: ["mke2fs", "e2fsck"],
    sizeMiB: 32,
    journalMiB: 8,
    // Each 128 MiB that the filesystem grows by brings as many again.
    inodes: 8192,
    // meta_bg, in place of a resize inode, lets it grow to any size while writing very little.
    features: [
      "has_journal",
      "ext_attr",
      "dir_index",
      "filetype",
      "extent",
      "64bit",
      "flex_bg",
      "meta_bg",
      "sparse_super",
      "large_file",
      "huge_file",
      "dir_nlink",
      "extra_isize",
      "metadata_csum",
    ],
  },
};

/** The contents of a folder in guest/, by relative path, in a fixed order. */
export type GuestFiles = Map<string, Buffer>;

export async function readGuestFiles(folder: "kit" | "worker" | "debian" = "kit"): Promise<GuestFiles> {
  const root = assetPath("guest", folder);
  const entries = await readdir(root, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return new Map(
    await Promise.all(paths.sort().map(async (path) => [relative(root, path), await readFile(path)] as const)),
  );
}

export function recipeName(recipe: object, guest: GuestFiles): string {
  const hash = createHash("sha256").update(JSON.stringify(recipe));
  for (const [path, data] of guest) hash.update(`\0${path}\0${data.length}\0`).update(data);
  return hash.digest("hex").slice(0, 16);
}

/** The files under one folder of guest/kit, by their path inside it. */
export function filesUnder(guest: GuestFiles, folder: string): [string, Buffer][] {
  return [...guest]
    .filter(([path]) => path.startsWith(`${folder}/`))
    .map(([path, data]) => [relative(folder, path), data]);
}
