// Servers that tests run, in conda-forge's builds.
import { mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { fetchPackages, findConda } from "../../src/programs/conda.ts";
import { exists, removeTree } from "../../src/system/files.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { withLock } from "../../src/system/lock.ts";

export async function condaProgram(packageName: string, name: string): Promise<string> {
  const folder = join(cacheFolder(), "test-programs");
  const program = join(folder, name);
  const work = join(folder, "work");
  await mkdir(folder, { recursive: true });
  await withLock(join(folder, "lock"), async () => {
    if (await exists(program)) return;
    await removeTree(work);
    await rename(join(await fetchPackages(findConda(), [packageName], work), name), program);
    await removeTree(work);
  });
  return program;
}
