import { chmod, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { exists, flush, publish, removeTree } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { buildInitrd } from "./initrd.ts";
import { extractKernel } from "./kernel.ts";
import { unpackPackages } from "./packages.ts";
import { RECIPE, readGuestFiles, recipeName } from "./recipe.ts";
import { buildStarter } from "./starter.ts";

export const KIT_FILES = ["vmlinux", "bzImage", "initrd", "initrd-modules", "starter.img", "kit.json"];

/** What kit.json holds. */
export interface KitManifest {
  version: 1;
  architecture: "amd64";
  kernelRelease: string;
  /** The file names of the Debian packages that it was made from. */
  packages: string[];
}

/** Where the kit of this version of hearth belongs in `cache`. */
export async function kitFolder(cache: string): Promise<string> {
  return join(cache, "kits", recipeName(RECIPE, await readGuestFiles()));
}

export async function isKitWhole(kit: string): Promise<boolean> {
  return (await Promise.all(KIT_FILES.map((name) => exists(join(kit, name))))).every(Boolean);
}

/** Makes the kit at `kit`, replacing a damaged one. `work` is an empty folder, which the caller removes. */
export async function buildKit(kit: string, work: string, progress: Progress): Promise<void> {
  const tree = join(work, "tree");
  const guest = await readGuestFiles();
  const packages = await unpackPackages(RECIPE, work, tree, progress);
  progress("Assembling the boot kit");
  await removeTree(kit);
  await publish(kit, async (partial) => {
    await mkdir(partial);
    await chmod(partial, 0o755);
    const kernelRelease = await extractKernel(tree, partial);
    await writeFile(join(partial, "initrd"), await buildInitrd(tree, kernelRelease, guest));
    await writeFile(join(partial, "initrd-modules"), await buildInitrd(tree, kernelRelease, guest, true));
    await buildStarter(tree, guest, join(work, "starter"), join(partial, "starter.img"));
    const manifest: KitManifest = { version: 1, architecture: "amd64", kernelRelease, packages };
    await writeFile(join(partial, "kit.json"), `${JSON.stringify(manifest, null, 2)}\n`);
    for (const name of KIT_FILES) {
      await chmod(join(partial, name), 0o444);
      await flush(join(partial, name));
    }
  });
}
