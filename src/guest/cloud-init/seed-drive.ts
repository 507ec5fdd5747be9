import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { linkOrCopy, publish, removeTree } from "../../system/files.ts";
import { requireNative } from "../../system/native.ts";
import { run } from "../../system/run.ts";
import { SEED_FILES, SEED_LABEL } from "./guest-scripts.ts";
import { type SeedSettings, seedFiles } from "./seed-files.ts";

/** Writes the raw image of a read-only disk for cloud-init. It holds the host key, so only its owner may read it. */
export async function writeSeedDrive(path: string, settings: SeedSettings): Promise<void> {
  const files = Object.entries(seedFiles(settings));
  const folder = `${path}.files`;
  await removeTree(folder);
  await mkdir(folder, { mode: 0o700 });
  try {
    for (const [name, text] of files) await writeFile(join(folder, name), text, { mode: 0o600 });
    await linkOrCopy(requireNative(), join(folder, SEED_FILES.agent));
    await publish(resolve(path), async (partial) => {
      await writeFile(partial, "", { mode: 0o600 });
      const format = ["-volid", SEED_LABEL, "-joliet", "-rock", "-uid", "0", "-gid", "0", "-input-charset", "utf-8"];
      await run("genisoimage", ["-quiet", ...format, "-output", partial, "."], { cwd: folder });
    });
  } finally {
    await removeTree(folder);
  }
}
