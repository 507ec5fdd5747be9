import { mkdir, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { setup } from "../../src/cache/setup.ts";
import { cacheFolder } from "../../src/system/home.ts";

/** Gives a new cache links to the real tree, boot kit and hearth-native, so that a setup has only Kubernetes' programs to fetch. */
export async function seedCache(cache: string): Promise<void> {
  const { tree, kit, native } = await setup(cacheFolder(), () => {});
  for (const [folder, path] of Object.entries({ trees: tree, kits: kit, native: dirname(native) })) {
    await mkdir(join(cache, folder), { recursive: true });
    await symlink(path, join(cache, folder, basename(path)));
  }
}
