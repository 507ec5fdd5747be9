import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { hasCode, messageOf } from "../system/errors.ts";
import { exists, inScratch, listFolder, PARTIAL_SUFFIX, removeTree } from "../system/files.ts";
import { withLock } from "../system/lock.ts";
import type { Progress } from "../system/progress.ts";
import { isExecutable, requireProgram } from "../system/run.ts";
import { buildKit, isKitWhole, kitFolder } from "./kit/kit.ts";
import { checkProgram, PROGRAM_NAMES, WORKER_PROGRAMS } from "./programs/catalog.ts";
import {
  type FoundFirecracker,
  fetchFirecracker,
  findFirecracker,
  isChosenBySetting,
  isWorthFetching,
} from "./programs/firecracker.ts";
import { ensurePackages, HOST_PACKAGES, installCommand, missingPackages } from "./programs/host-packages.ts";
import {
  fetchPrograms,
  missingPrograms,
  type Programs,
  programPath,
  programPaths,
  programsFolder,
} from "./programs/programs.ts";
import { buildWorkerImage, workerImagePath } from "./worker/image.ts";

export interface Setup {
  /** Absolute paths of single files, each of which runs wherever it is linked or copied. */
  programs: Programs;
  /** The absolute path of the boot kit's folder. Its last part changes whenever the kit's recipe does. */
  kit: string;
  firecracker: FoundFirecracker;
}

export interface SetupCheck {
  name: string;
  ok: boolean;
  /** hearth works without it. */
  optional?: boolean;
  /** What was found, and the mend if one is needed. */
  detail: string;
}

/**
 * Installs whatever is missing. With nothing missing it writes nothing and needs no network.
 * It is safe to interrupt, and to run several times at once.
 */
export async function setup(cacheFolder: string, progress: Progress): Promise<Setup> {
  if (process.platform !== "linux" || process.arch !== "x64") {
    throw new Error(`hearth needs Linux on x86-64, but this is ${process.platform} on ${process.arch}`);
  }
  const cache = resolve(cacheFolder);
  await ensurePackages(HOST_PACKAGES, progress);
  const kit = await kitFolder(cache);
  if (missingPrograms(cache).length > 0 || !(await isKitWhole(kit))) await fillCache(cache, kit, progress);
  return { programs: programPaths(cache), kit, firecracker: await findFirecracker(cache) };
}

/** Unlike `setup`, this waits for Firecracker, and rejects if it can't be had. It needs a cache that is set up. */
export async function setupFirecracker(cacheFolder: string, progress: Progress): Promise<FoundFirecracker> {
  const cache = resolve(cacheFolder);
  if (!(await findFirecracker(cache)).programs && !isChosenBySetting()) {
    await whileFilling(cache, [programsFolder(cache)], progress, () => ensureFirecracker(cache, progress));
  }
  const found = await findFirecracker(cache);
  if (!found.programs) throw new Error(found.problem);
  return found;
}

/** Resolves to the path of the worker image, which it builds if the cache has none. */
export async function setupWorkerImage(cacheFolder: string, progress: Progress): Promise<string> {
  const cache = resolve(cacheFolder);
  const image = await workerImagePath(cache);
  if (await exists(image)) return image;
  await whileFilling(cache, [programsFolder(cache), dirname(image)], progress, async () => {
    if (await exists(image)) return;
    if (missingPrograms(cache, WORKER_PROGRAMS).length > 0)
      await inScratch(programsFolder(cache), (work) => fetchPrograms(cache, work, progress, WORKER_PROGRAMS));
    await inScratch(dirname(image), (work) => buildWorkerImage(cache, image, work, progress));
  });
  return image;
}

/** Reports on each thing that `setup` provides, and changes nothing. */
export async function inspectSetup(cacheFolder: string): Promise<SetupCheck[]> {
  const cache = resolve(cacheFolder);
  const packages = HOST_PACKAGES.map(async (found) => {
    const checked = await check(found.name, async () => {
      if (missingPackages([found]).length === 0) return found.programs.map(requireProgram).join(", ") || "installed";
      throw new Error(`not installed${found.without ? `, so ${found.without}` : ""}; run: ${installCommand([found])}`);
    });
    return { ...checked, optional: found.without !== undefined };
  });
  const programs = PROGRAM_NAMES.map((name) =>
    check(name, async () => {
      const path = programPath(cache, name);
      if (!isExecutable(path)) throw new Error('not in the cache; run "hearth setup"');
      await checkProgram(name, path).catch((error) => {
        throw new Error(`${messageOf(error)}; replace or remove ${path}, and run "hearth setup"`);
      });
      return path;
    }),
  );
  const kit = check("boot kit", async () => {
    const folder = await kitFolder(cache);
    if (!(await isKitWhole(folder))) throw new Error('not in the cache; run "hearth setup"');
    return folder;
  });
  return Promise.all([...packages, ...programs, kit]);
}

function check(name: string, inspect: () => Promise<string>): Promise<SetupCheck> {
  return inspect().then(
    (detail) => ({ name, ok: true, detail }),
    (error) => ({ name, ok: false, detail: messageOf(error) }),
  );
}

function fillCache(cache: string, kit: string, progress: Progress): Promise<void> {
  return whileFilling(cache, [programsFolder(cache), dirname(kit)], progress, async () => {
    // Firecracker gets as long as the rest takes, and no longer.
    const restIsDone = new AbortController();
    const firecracker = isWorthFetching()
      .then((worth) => (worth ? ensureFirecracker(cache, () => {}, restIsDone.signal) : undefined))
      .catch(() => {});
    // All are awaited even if one fails, so that nothing writes after the lock is gone.
    const results = await Promise.allSettled([
      missingPrograms(cache).length > 0 &&
        inScratch(programsFolder(cache), (work) => fetchPrograms(cache, work, progress)),
      isKitWhole(kit).then((whole) =>
        whole ? undefined : inScratch(dirname(kit), (work) => buildKit(kit, work, progress)),
      ),
    ]);
    restIsDone.abort();
    await firecracker;
    for (const result of results) if (result.status === "rejected") throw result.reason;
  });
}

async function ensureFirecracker(cache: string, progress: Progress, signal?: AbortSignal): Promise<void> {
  if ((await findFirecracker(cache)).programs) return;
  await inScratch(programsFolder(cache), (work) => fetchFirecracker(cache, work, progress, signal));
}

/** Runs `work` as the only writer of the cache, after clearing what an interrupted one left in `folders`. */
async function whileFilling(
  cache: string,
  folders: string[],
  progress: Progress,
  work: () => Promise<void>,
): Promise<void> {
  const fill = async (): Promise<void> => {
    for (const folder of folders) await clearPartials(folder);
    await work();
  };
  try {
    for (const folder of folders) await mkdir(folder, { recursive: true });
    await withLock(join(cache, "setup.lock"), fill, () => progress("Waiting for another setup to finish"));
  } catch (error) {
    if (!hasCode(error, "EACCES", "EROFS")) throw error;
    throw new Error(
      `the cache is incomplete and can't be written (${messageOf(error)}); set HEARTH_CACHE to a folder of your own`,
    );
  }
}

async function clearPartials(folder: string): Promise<void> {
  for (const name of (await listFolder(folder)).filter((entry) => PARTIAL_SUFFIX.test(entry))) {
    // A download that outlived a killed setup may still be writing there. A later setup clears it.
    await removeTree(join(folder, name)).catch((error) => {
      if (!hasCode(error, "ENOTEMPTY")) throw error;
    });
  }
}
