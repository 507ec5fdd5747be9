import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BASE_FILE, DATA_FILE } from "../../../image/disk-record.ts";
import { run } from "../../../system/run.ts";

const MOST_KEPT = 8;
const MOST_KEPT_BYTES = 2 ** 20;
/**
 * Caches empty overlays. One depends only on its size and its base's format, and starting qemu-img is much of the time
 * that creating a disk takes.
 */
const empty = new Map<string, Buffer>();

/** Writes an empty qcow2 into a disk's folder. */
export async function createOverlay(folder: string, sizeBytes: number, baseFormat: string | undefined): Promise<void> {
  const key = `${sizeBytes} ${baseFormat}`;
  const path = join(folder, DATA_FILE);
  const known = empty.get(key);
  if (known) return writeFile(path, known);
  const backing = baseFormat ? ["-u", "-b", BASE_FILE, "-F", baseFormat] : [];
  await run("qemu-img", ["create", "-q", "-f", "qcow2", ...backing, DATA_FILE, `${sizeBytes}`], { cwd: folder });
  const made = await readFile(path);
  if (empty.size >= MOST_KEPT) empty.clear();
  if (made.length <= MOST_KEPT_BYTES) empty.set(key, made);
}
