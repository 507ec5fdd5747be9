import { chmod, copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "../system/errors.ts";
import { exists, flush, listFolder, publish, removeTree, sha256File } from "../system/files.ts";
import { NATIVE_NAME, requireNative } from "../system/native.ts";

const COPY = ".program-";
const PIPES = ".pipes";

let digest: string | undefined;

/**
 * Makes `folder`, copies hearth-native into it, and returns the copy's path. A unit needs that program for as long as it
 * lives, and hearth may be upgraded or moved meanwhile.
 */
export async function installProgram(folder: string): Promise<string> {
  digest ??= (await sha256File(requireNative())).slice(0, 12);
  const copy = join(folder, COPY + digest);
  if (!(await exists(copy))) {
    try {
      await publish(copy, async (partial) => {
        const program = join(partial, NATIVE_NAME);
        await mkdir(partial, { recursive: true, mode: 0o700 });
        await copyFile(requireNative(), program);
        await chmod(program, 0o700);
        await flush(program);
      });
    } catch (error) {
      if (!hasCode(error, "ENOTEMPTY", "EEXIST")) throw error;
    }
  }
  return join(copy, NATIVE_NAME);
}

/** The FIFOs that native/supervise/output.go may have made for a unit. */
export function pipePaths(folder: string, name: string): string[] {
  return ["out", "err"].map((stream) => join(folder, PIPES, `${name}.${stream}`));
}

/** Removes the copies of the program, and the FIFOs that it made. No unit may be active. */
export async function removePrograms(folder: string): Promise<void> {
  await removeTree(join(folder, PIPES));
  for (const file of await listFolder(folder)) if (file.startsWith(COPY)) await removeTree(join(folder, file));
}
