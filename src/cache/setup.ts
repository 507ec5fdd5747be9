// Fills the cache: the tree of Debian's packages, hearth-native, the boot kit, Kubernetes' programs, and on request the
// optional parts.

import { mkdir, readlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { KUBERNETES_MINOR } from "../api/tenancy.ts";
import { buildDebianImage, debianFolder, debianImagePath } from "../guest/debian/image.ts";
import { buildKit, isKitWhole, kitFolder, kitsFolder } from "../guest/kit/kit.ts";
import { buildSandboxImage, sandboxesFolder, sandboxImagePath } from "../guest/sandbox/image.ts";
import { buildWorkerImage, workerImagePath, workersFolder } from "../guest/worker/image.ts";
import { withCacheLock } from "../programs/cache-lock.ts";
import { CONTROL_PLANE_PROGRAMS, WORKER_PROGRAMS } from "../programs/catalog.ts";
import { type Archive, openArchive } from "../programs/debian/archive.ts";
import {
  type FoundFirecracker,
  fetchFirecracker,
  findFirecracker,
  isChosenBySetting,
  isWorthFetching,
} from "../programs/firecracker.ts";
import { buildNative, ensureToolchain, toolchainOf, toolchainsFolder } from "../programs/native.ts";
import { fetchPrograms, missingPrograms, type Programs, programPaths, programsFolder } from "../programs/programs.ts";
import { buildTree, treeFor } from "../programs/tree/build.ts";
import { currentTree, pruneTrees, treesFolder } from "../programs/tree/cache.ts";
import { ARCHITECTURE } from "../system/architecture.ts";
import { hasCode, isDiskFull, messageOf, unlessMissing } from "../system/errors.ts";
import { exists, inScratch, listFolder, PARTIAL_SUFFIX, removeTree, replaceSymlink } from "../system/files.ts";
import { TREE_LINK } from "../system/folders.ts";
import { nativePath, providedNative } from "../system/native.ts";
import type { Progress } from "../system/progress.ts";

/** The folders whose entries are named after a tree, and are removed with it. */
const MADE_FROM_TREES = [toolchainsFolder, kitsFolder, workersFolder, sandboxesFolder, debianFolder];

export interface Setup {
  /** The absolute path of the tree. Its last part changes whenever its contents do. */
  tree: string;
  /** Absolute paths of single files, each of which runs wherever it is linked or copied. */
  programs: Programs;
  /** The absolute path of hearth-native. */
  native: string;
  /** The absolute path of the boot kit's folder. Its last part changes with the tree and with the kit's recipe. */
  kit: string;
  firecracker: FoundFirecracker;
}

/**
 * Installs whatever is missing, and with `update` also takes Debian's current packages. With nothing to do it writes
 * nothing and needs no network. It is safe to interrupt, and to run several times at once.
 */
export async function setup(cacheFolder: string, progress: Progress, { update = false } = {}): Promise<Setup> {
  if (process.platform !== "linux" || process.arch !== ARCHITECTURE.node) {
    throw new Error(`hearth needs Linux on ${ARCHITECTURE.title}, but this is ${process.platform} on ${process.arch}`);
  }
  const cache = resolve(cacheFolder);
  const ready = update ? undefined : await readyTree(cache);
  const tree = ready ?? (await whileFilling(cache, progress, () => fillCache(cache, update, progress)));
  return {
    tree,
    programs: programPaths(cache),
    native: nativeIn(cache),
    kit: await kitFolder(cache, tree),
    firecracker: await findFirecracker(cache),
  };
}

/** Unlike `setup`, this waits for Firecracker, and rejects if it can't be had. It needs a cache that is set up. */
export async function setupFirecracker(cacheFolder: string, progress: Progress): Promise<FoundFirecracker> {
  const cache = resolve(cacheFolder);
  if (!(await findFirecracker(cache)).programs && !isChosenBySetting()) {
    await whileFilling(cache, progress, () => ensureFirecracker(cache, progress));
  }
  const found = await findFirecracker(cache);
  if (!found.programs) throw new Error(found.problem);
  return found;
}

/** Fetches the programs of a tenant control plane, for a version of Kubernetes other than hearth's own. */
export async function setupControlPlane(cacheFolder: string, progress: Progress, minor: string): Promise<void> {
  const cache = resolve(cacheFolder);
  const wanted = { names: CONTROL_PLANE_PROGRAMS, minor };
  if (missingPrograms(cache, wanted).length === 0) return;
  await whileFilling(cache, progress, () =>
    inScratch(programsFolder(cache), (work) => fetchPrograms(cache, work, progress, wanted)),
  );
}

/** Resolves to the path of the worker image, which it builds if the cache has none. */
export async function setupWorkerImage(
  cacheFolder: string,
  progress: Progress,
  minor = KUBERNETES_MINOR,
): Promise<string> {
  const cache = resolve(cacheFolder);
  const { tree } = await setup(cache, progress);
  const image = await workerImagePath(cache, tree, minor);
  return ensureImage(cache, image, progress, async (work) => {
    const wanted = { names: WORKER_PROGRAMS, minor };
    await inScratch(programsFolder(cache), (downloads) => fetchPrograms(cache, downloads, progress, wanted));
    await buildWorkerImage({ cache, tree, minor, image, work, progress });
  });
}

/** Resolves to the path of the image behind the gateway's template "base", which it builds if the cache has none. */
export async function setupSandboxImage(cacheFolder: string, progress: Progress): Promise<string> {
  const cache = resolve(cacheFolder);
  const { tree } = await setup(cache, progress);
  const image = sandboxImagePath(cache, tree);
  return ensureImage(cache, image, progress, (work) => buildSandboxImage({ tree, image, work, progress }));
}

/** Resolves to the path of the image "debian", or of one with more packages, which it builds if the cache has none. */
export async function setupDebianImage(
  cacheFolder: string,
  progress: Progress,
  extraPackages: string[] = [],
): Promise<string> {
  const cache = resolve(cacheFolder);
  const { tree } = await setup(cache, progress);
  const image = await debianImagePath(cache, tree, extraPackages);
  return ensureImage(cache, image, progress, (work) =>
    buildDebianImage({ tree, image, extraPackages, work, progress }),
  );
}

/** Resolves to `image`. `build` gets an empty folder beside it. */
async function ensureImage(
  cache: string,
  image: string,
  progress: Progress,
  build: (work: string) => Promise<void>,
): Promise<string> {
  if (await exists(image)) return image;
  await whileFilling(cache, progress, async () => {
    if (!(await exists(image))) await inScratch(dirname(image), build);
  });
  return image;
}

/** Resolves to the folder of the toolchain that builds hearth-native. */
export async function setupToolchain(cacheFolder: string, progress: Progress): Promise<string> {
  const cache = resolve(cacheFolder);
  const toolchain = toolchainOf(cache, (await setup(cache, progress)).tree);
  await whileFilling(cache, progress, () =>
    inScratch(toolchainsFolder(cache), (work) =>
      ensureToolchain(toolchain, () => openArchive(work, progress), { work, progress }),
    ),
  );
  return toolchain;
}

function nativeIn(cache: string): string {
  return providedNative() ?? nativePath(cache);
}

/** The current tree, if the cache has it and all else that setup provides. */
async function readyTree(cache: string): Promise<string | undefined> {
  const tree = (await currentTree(cache))?.path;
  if (!tree || missingPrograms(cache).length > 0 || !(await exists(nativeIn(cache)))) return undefined;
  const isLinked = (await unlessMissing(readlink(join(cache, TREE_LINK)))) === relative(cache, tree);
  return isLinked && (await isKitWhole(await kitFolder(cache, tree))) ? tree : undefined;
}

/** Resolves to the tree. */
async function fillCache(cache: string, update: boolean, progress: Progress): Promise<string> {
  // Firecracker is optional, so its download is aborted once everything else is done.
  const restIsDone = new AbortController();
  const firecracker = isWorthFetching()
    .then((worth) => (worth ? ensureFirecracker(cache, () => {}, restIsDone.signal) : undefined))
    .catch(() => {});
  const tree = ensureTreeAndKit(cache, update, progress);
  const programs = inScratch(programsFolder(cache), (work) => fetchPrograms(cache, work, progress));
  // All are awaited even if one fails, so that nothing writes after the lock is gone.
  await Promise.allSettled([tree, programs]);
  restIsDone.abort();
  await firecracker;
  const made = await tree;
  await programs;
  return made;
}

async function ensureTreeAndKit(cache: string, update: boolean, progress: Progress): Promise<string> {
  const tree = await inScratch(treesFolder(cache), (work) => ensureTreeAndNative(cache, { update, work, progress }));
  const kit = await kitFolder(cache, tree);
  if (!(await isKitWhole(kit))) {
    await inScratch(kitsFolder(cache), (work) => buildKit({ tree, native: nativeIn(cache), kit, work, progress }));
  }
  await replaceSymlink(join(cache, TREE_LINK), relative(cache, tree));
  await pruneTrees(
    cache,
    MADE_FROM_TREES.map((folderIn) => folderIn(cache)),
  );
  return tree;
}

/** Resolves to the tree. Go compiles while the tree is unpacked, since each takes about one core. */
async function ensureTreeAndNative(
  cache: string,
  { update, work, progress }: { update: boolean; work: string; progress: Progress },
): Promise<string> {
  let opened: Promise<Archive> | undefined;
  const archive = (): Promise<Archive> => {
    opened ??= openArchive(work, progress);
    return opened;
  };
  const current = await currentTree(cache);
  const kept = update ? undefined : current?.path;
  const tree = kept ?? treeFor(cache, await archive(), current);
  const toolchain = toolchainOf(cache, tree);
  const needsBuilding = !providedNative() && (tree !== current?.path || !(await exists(nativePath(cache))));
  if (needsBuilding) await ensureToolchain(toolchain, archive, { work, progress });
  const native = needsBuilding ? buildNative(cache, toolchain, work) : Promise.resolve();
  // Both are awaited even if one fails, so that nothing writes after the lock is gone.
  const settled = native.catch(() => {});
  try {
    if (!kept) await buildTree(tree, await archive(), work, progress);
    if (needsBuilding) progress("Compiling hearth-native");
  } finally {
    await settled;
  }
  await native;
  return tree;
}

async function ensureFirecracker(cache: string, progress: Progress, signal?: AbortSignal): Promise<void> {
  if ((await findFirecracker(cache)).programs) return;
  await inScratch(programsFolder(cache), (work) => fetchFirecracker(cache, work, progress, signal));
}

/** Runs `work` as the only writer of the cache, after clearing what an interrupted one left. */
async function whileFilling<T>(cache: string, progress: Progress, work: () => Promise<T>): Promise<T> {
  async function fill(): Promise<T> {
    const parts = [programsFolder, treesFolder, ...MADE_FROM_TREES];
    for (const folder of [cache, ...parts.map((folderIn) => folderIn(cache))]) {
      await mkdir(folder, { recursive: true });
      await clearPartials(folder);
    }
    return work();
  }
  try {
    return await withCacheLock(cache, fill, () => progress("Waiting for another setup to finish"));
  } catch (error) {
    if (isDiskFull(error) || /no space left on device|disk quota exceeded/i.test(messageOf(error))) {
      throw new Error(
        `there is no space left for the cache, ${cache}; free 2 GiB, or set HEARTH_CACHE to another folder`,
      );
    }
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
