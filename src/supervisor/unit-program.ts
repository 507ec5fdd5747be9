import { createHash } from "node:crypto";
import { mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { assetPath } from "../system/assets.ts";
import { hasCode } from "../system/errors.ts";
import { exists, listFolder, publish, removeTree, writeAtomic } from "../system/files.ts";

const COPY = ".program-";
const PIPES = ".pipes";

interface Source {
  digest: string;
  files: [path: string, bytes: Buffer][];
}

let source: Source | undefined;

/**
 * Makes `folder`, copies unit.pl and its parts into it, and returns the copy's path. A unit needs that
 * program for as long as it lives, and hearth may be upgraded or moved meanwhile.
 */
export async function installProgram(folder: string): Promise<string> {
  source ??= await readSource();
  const { digest, files } = source;
  const copy = join(folder, COPY + digest);
  if (!(await exists(copy))) {
    try {
      await publish(copy, async (partial) => {
        await mkdir(join(partial, "unit"), { recursive: true, mode: 0o700 });
        await Promise.all(files.map(([path, bytes]) => writeAtomic(join(partial, path), bytes)));
      });
    } catch (error) {
      if (!hasCode(error, "ENOTEMPTY", "EEXIST")) throw error;
    }
  }
  return join(copy, "unit.pl");
}

/** The FIFOs that host/unit/output.pl may have made for a unit. */
export function pipePaths(folder: string, name: string): string[] {
  return ["out", "err"].map((stream) => join(folder, PIPES, `${name}.${stream}`));
}

/** Removes the copies of unit.pl, and the FIFOs that it made. No unit may be active. */
export async function removePrograms(folder: string): Promise<void> {
  await removeTree(join(folder, PIPES));
  for (const file of await listFolder(folder)) if (file.startsWith(COPY)) await removeTree(join(folder, file));
}

async function readSource(): Promise<Source> {
  const parts = (await readdir(assetPath("host", "unit"))).sort().map((file) => join("unit", file));
  const files: Source["files"] = await Promise.all(
    ["unit.pl", ...parts].map(async (path) => [path, await readFile(assetPath("host", path))]),
  );
  const hash = createHash("sha256");
  for (const [path, bytes] of files) hash.update(`${path}\0`).update(bytes);
  return { digest: hash.digest("hex").slice(0, 12), files };
}
