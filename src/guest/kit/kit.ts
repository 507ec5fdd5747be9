import { chmod, mkdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { ARCHITECTURE } from "../../system/architecture.ts";
import { exists, flush, publish, removeTree } from "../../system/files.ts";
import { nativeDigest } from "../../system/native.ts";
import type { Progress } from "../../system/progress.ts";
import { buildInitrd } from "./initrd.ts";
import { extractKernel } from "./kernel.ts";
import { RECIPE, readGuestFiles, recipeName } from "./recipe.ts";
import { buildStarter } from "./starter.ts";

export const KIT_FILES = ["vmlinux", "bzImage", "initrd", "starter.img", "kit.json"];

/** What kit.json holds. */
export interface KitManifest {
  version: 2;
  architecture: string;
  kernelRelease: string;
  /** The name of the tree that it was made from. */
  tree: string;
}

export function kitsFolder(cache: string): string {
  return join(cache, "kits");
}

/** Where the kit that this version of hearth makes from `tree` belongs in `cache`. */
export async function kitFolder(cache: string, tree: string): Promise<string> {
  return join(
    kitsFolder(cache),
    `${basename(tree)}-${recipeName({ ...RECIPE, native: nativeDigest() }, await readGuestFiles())}`,
  );
}

export async function isKitWhole(kit: string): Promise<boolean> {
  return (await Promise.all(KIT_FILES.map((name) => exists(join(kit, name))))).every(Boolean);
}

export interface KitBuild {
  tree: string;
  /** The path of hearth-native. */
  native: string;
  kit: string;
  /** An empty folder, which the caller removes. */
  work: string;
  progress: Progress;
}

/** Makes the kit at `kit`, replacing a damaged one. */
export async function buildKit({ tree, native, kit, work, progress }: KitBuild): Promise<void> {
  const guest = await readGuestFiles();
  progress("Assembling the boot kit");
  await removeTree(kit);
  await publish(kit, async (partial) => {
    await mkdir(partial);
    await chmod(partial, 0o755);
    const kernelRelease = await extractKernel(tree, partial);
    const parts = { tree, native, release: kernelRelease, guest };
    await writeFile(join(partial, "initrd"), await buildInitrd(parts));
    await buildStarter(tree, guest, join(work, "starter"), join(partial, "starter.img"));
    const manifest: KitManifest = {
      version: 2,
      architecture: ARCHITECTURE.debian,
      kernelRelease,
      tree: basename(tree),
    };
    await writeFile(join(partial, "kit.json"), `${JSON.stringify(manifest, null, 2)}\n`);
    for (const name of KIT_FILES) {
      await chmod(join(partial, name), 0o444);
      await flush(join(partial, name));
    }
  });
}
