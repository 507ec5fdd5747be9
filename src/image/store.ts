// The host's images, each under its digest. Disks hold hard links to them, so a link count tells whether one is in use.

import { chmod, link, mkdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ImageContent } from "../api/v1alpha1/image-content.ts";
import { hasCode, unlessMissing } from "../system/errors.ts";
import { exists, flush, listFolder, publish, removeTree } from "../system/files.ts";
import type { Home } from "../system/home.ts";
import { type Layer, layersOf } from "./backing-chain.ts";
import type { ImageFile } from "./disk-record.ts";

export async function storedImage(home: Home, sha256: string): Promise<string> {
  const path = join(home.images, sha256);
  if (!(await exists(path))) throw new Error(`this host has no copy of image ${sha256.slice(0, 12)}`);
  return path;
}

/** Puts images into a folder. For each that this host lacks, `obtain` makes a verified file at `target`. */
export async function placeImages(
  home: Home,
  folder: string,
  files: ImageFile[],
  obtain: (sha256: string, target: string) => Promise<void>,
): Promise<void> {
  for (const image of files) {
    const target = join(folder, image.file);
    await mkdir(dirname(target), { recursive: true });
    await unlessMissing(link(join(home.images, image.sha256), target));
    if (await exists(target)) continue;
    await obtain(image.sha256, target);
    await shareImages(home, folder, [image]);
  }
}

/** Moves verified images into the store, or swaps each for the copy that is there. */
export async function shareImages(home: Home, folder: string, files: ImageFile[]): Promise<void> {
  await mkdir(home.images, { recursive: true });
  for (const { file, sha256 } of files) {
    const path = join(folder, file);
    if (await isShared(home, path, sha256)) continue;
    await chmod(path, 0o444);
    await flush(path);
    try {
      await link(path, join(home.images, sha256));
      await flush(home.images);
    } catch (error) {
      if (!hasCode(error, "EEXIST")) throw error;
      await publish(path, (partial) => link(join(home.images, sha256), partial));
    }
  }
}

export async function isShared(home: Home, path: string, sha256: string): Promise<boolean> {
  const [own, shared] = await Promise.all([stat(path), unlessMissing(stat(join(home.images, sha256)))]);
  return own.ino === shared?.ino;
}

export async function collectImages(home: Home, wanted: string[]): Promise<void> {
  for (const sha256 of await listFolder(home.images)) {
    const path = join(home.images, sha256);
    if (!wanted.includes(sha256) && (await unlessMissing(stat(path)))?.nlink === 1) await removeTree(path);
  }
}

export async function storedLayers(home: Home, image: ImageContent): Promise<Layer> {
  const parent = image.parent && (await storedImage(home, image.parent.sha256));
  return layersOf(image, await storedImage(home, image.sha256), parent);
}
