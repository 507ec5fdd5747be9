import { chmod, copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { KUBERNETES_MINOR } from "../api/tenancy.ts";
import { messageOf } from "../system/errors.ts";
import { publish } from "../system/files.ts";
import type { Progress } from "../system/progress.ts";
import { findHostProgram, isExecutable, programSetting, requireProgram } from "../system/run.ts";
import { checkProgram, PROGRAM_NAMES, type ProgramName, type Wanted } from "./catalog.ts";
import { fetchFromConda, findConda } from "./conda.ts";
import { fetchFromReleases } from "./releases.ts";

export type Programs = Record<(typeof PROGRAM_NAMES)[number], string>;

export function programsFolder(cache: string): string {
  return join(cache, "programs", KUBERNETES_MINOR);
}

/** Where a program is, or will be: the file that its setting names, else the cache's copy. Settings are for the newest version. */
export function programPath(cache: string, name: ProgramName, minor = KUBERNETES_MINOR): string {
  const isSet = minor === KUBERNETES_MINOR && process.env[programSetting(name)];
  return isSet ? requireProgram(name) : join(cache, "programs", minor, name);
}

const HOST_PROGRAMS: Wanted = { names: PROGRAM_NAMES, minor: KUBERNETES_MINOR };

export function programPaths(cache: string): Programs {
  return Object.fromEntries(PROGRAM_NAMES.map((name) => [name, programPath(cache, name)])) as Programs;
}

export function missingPrograms(cache: string, { names, minor }: Wanted = HOST_PROGRAMS): ProgramName[] {
  return names.filter((name) => !isExecutable(programPath(cache, name, minor)));
}

/**
 * Fills the cache with the missing programs: from PATH, else conda-forge, else their makers.
 * `work` is an empty folder, which the caller removes.
 */
export async function fetchPrograms(
  cache: string,
  work: string,
  progress: Progress,
  wanted: Wanted = HOST_PROGRAMS,
): Promise<void> {
  const { minor } = wanted;
  await mkdir(join(cache, "programs", minor), { recursive: true });
  for (const name of missingPrograms(cache, wanted)) {
    const onPath = findHostProgram(name);
    // A program of another version, or a wrapper that can't be moved, is skipped.
    if (onPath) await adopt(cache, name, minor, onPath).catch(() => {});
  }
  const conda = findConda();
  const sources = [
    ...(conda ? [(names: ProgramName[]) => fetchFromConda(conda, { names, minor }, work, progress)] : []),
    (names: ProgramName[]) => fetchFromReleases({ names, minor }, work, progress),
  ];
  const failures: string[] = [];
  for (const source of sources) {
    const names = missingPrograms(cache, wanted);
    if (names.length === 0) return;
    try {
      const folder = await source(names);
      for (const name of names) await adopt(cache, name, minor, join(folder, name));
      return;
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  const names = missingPrograms(cache, wanted);
  const fix = `check the network, put them on PATH, or set ${names.map(programSetting).join(", ")}`;
  throw new Error(`can't get ${names.join(", ")} (${failures.join("; then ")}); ${fix}`);
}

/** The copy is what gets checked, which proves that the file runs away from where it was installed. */
function adopt(cache: string, name: ProgramName, minor: string, from: string): Promise<void> {
  return publish(programPath(cache, name, minor), async (partial) => {
    await copyFile(from, partial);
    await chmod(partial, 0o755);
    await checkProgram(name, partial, minor);
  });
}
