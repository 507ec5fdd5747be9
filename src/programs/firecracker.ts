// Firecracker is optional: hearth works without it, so nothing here is allowed to hold a setup up.

import { chmod, mkdir, readFile, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ARCHITECTURE } from "../system/architecture.ts";
import { messageOf } from "../system/errors.ts";
import { flush, removeTree } from "../system/files.ts";
import { isRoot } from "../system/home.ts";
import type { Progress } from "../system/progress.ts";
import { findHostProgram, isExecutable, programSetting, run } from "../system/run.ts";
import { RELEASES } from "./catalog.ts";
import { baseURL, downloadRelease, extractFiles } from "./releases.ts";

const RELEASES_SETTING = "HEARTH_FIRECRACKER_RELEASES";
const NAMES = ["firecracker", "jailer"];
/** The first release to describe its devices by ACPI, which is how Debian's kernel finds them. */
const OLDEST_MINOR = 8;

export const NOT_INSTALLED = 'Firecracker is not installed; run "hearth setup --firecracker", then "hearth up"';

export type FoundFirecracker =
  /** Only root has a use for the jailer. */
  { version: string; programs: { firecracker: string; jailer?: string } } | { problem: string; programs?: undefined };

export function firecrackerFolder(cache: string): string {
  return join(cache, "programs", `firecracker-${RELEASES.firecracker}`);
}

/** Looks at the settings, then PATH, then the cache. It needs no network, and never rejects. */
export async function findFirecracker(cache: string): Promise<FoundFirecracker> {
  let problem = NOT_INSTALLED;
  try {
    const own = findHostProgram("firecracker");
    if (own) return await checkPair(own, findHostProgram("jailer") ?? join(dirname(own), "jailer"));
  } catch (error) {
    problem = messageOf(error);
    if (isChosenBySetting()) return { problem };
  }
  const folder = firecrackerFolder(cache);
  if (!isExecutable(join(folder, "firecracker"))) return { problem };
  return checkPair(join(folder, "firecracker"), join(folder, "jailer")).catch((error) => ({
    problem: `${messageOf(error)}; run "hearth setup --firecracker"`,
  }));
}

export function isChosenBySetting(): boolean {
  return Boolean(process.env[programSetting("firecracker")]);
}

/** Skips the download if this CPU can't run Firecracker, unless the user has set where to get it. */
export async function isWorthFetching(): Promise<boolean> {
  if (isChosenBySetting()) return false;
  return (
    Boolean(process.env[RELEASES_SETTING]) || /^flags.* (vmx|svm)\b/m.test(await readFile("/proc/cpuinfo", "utf8"))
  );
}

/** Puts the pinned release in the cache. `work` is an empty folder there, which the caller removes. */
export async function fetchFirecracker(
  cache: string,
  work: string,
  progress: Progress,
  signal?: AbortSignal,
): Promise<void> {
  const base = baseURL(RELEASES_SETTING, "https://github.com/firecracker-microvm/firecracker/releases/download");
  const suffix = `${RELEASES.firecracker}-${ARCHITECTURE.kernel}`;
  const url = new URL(`${RELEASES.firecracker}/firecracker-${suffix}.tgz`, base);
  const archive = join(work, "release.tgz");
  await downloadRelease({ url, checksumSuffix: ".sha256.txt", path: archive, progress, signal });
  const member = (name: string): string => `release-${suffix}/${name}-${suffix}`;

  const folder = join(work, "programs");
  await mkdir(folder);
  await extractFiles(archive, new Map(NAMES.map((name) => [member(name), join(folder, name)])));
  for (const path of [...NAMES.map((name) => join(folder, name)), folder]) {
    await chmod(path, 0o755);
    await flush(path);
  }
  await checkPair(join(folder, "firecracker"), join(folder, "jailer"));
  await removeTree(firecrackerFolder(cache));
  await rename(folder, firecrackerFolder(cache));
}

async function checkPair(firecracker: string, jailer: string): Promise<FoundFirecracker> {
  const version = await versionOf(firecracker);
  const [major, minor = 0] = version.split(".").map(Number);
  if (major !== 1 || minor < OLDEST_MINOR) {
    throw new Error(`${firecracker} is ${version}, but hearth needs 1.${OLDEST_MINOR} or a later 1.x`);
  }
  if (!isRoot()) return { version, programs: { firecracker } };
  if (!isExecutable(jailer)) {
    throw new Error(`root runs ${firecracker} only under its jailer; put that on PATH, or set HEARTH_JAILER`);
  }
  const jailerVersion = await versionOf(jailer);
  if (jailerVersion !== version)
    throw new Error(`${jailer} is ${jailerVersion}, but must be ${version} like Firecracker`);
  return { version, programs: { firecracker, jailer } };
}

async function versionOf(program: string): Promise<string> {
  const version = /^\w+ v(\d+\.\d+\.\d+)/.exec(await run(program, ["--version"], { timeoutMs: 30_000 }))?.[1];
  if (!version) throw new Error(`${program} does not say its version as Firecracker's programs do`);
  return version;
}
