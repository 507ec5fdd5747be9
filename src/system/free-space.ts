import { statfs } from "node:fs/promises";
import { formatBytes } from "./quantity.ts";

/** A full filesystem would stop every guest on the host. */
export async function requireFreeBytes(into: string, neededBytes: number): Promise<void> {
  const { bavail, bsize } = await statfs(into);
  const freeBytes = bavail * bsize;
  if (neededBytes > freeBytes) {
    throw new Error(`it may need ${formatBytes(neededBytes)} on its host, which has ${formatBytes(freeBytes)} free`);
  }
}
