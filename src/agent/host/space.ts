// Says what takes the space on a host that has run out.

import { lstat, statfs } from "node:fs/promises";
import { join } from "node:path";
import { describeDisk, parentName } from "../../api/disk-owner.ts";
import { diskID, runID } from "../../api/host-names.ts";
import type { Disk } from "../../api/v1alpha1/disk.ts";
import type { MicroVM } from "../../api/v1alpha1/microvm.ts";
import { unlessMissing } from "../../system/errors.ts";
import { BLOCK_BYTES, listFolder } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { roughBytes } from "../../system/quantity.ts";

const MOST_NAMED = 5;

export interface SpaceUsers {
  disks: Disk[];
  microVMs: MicroVM[];
}

/** Names the largest users of the filesystem that holds the home. */
export async function describeSpace(home: Home, users: SpaceUsers): Promise<string> {
  const sizes = new Map<string, number>();
  const counted = new Set<number>();
  for (const [path, name] of await nameFolders(home, users)) sizes.set(name, await bytesUnder(path, counted));
  const { blocks, bfree, bsize } = await statfs(home.root);
  const named = [...sizes.values()].reduce((sum, bytes) => sum + bytes, 0);
  sizes.set("all other files", (blocks - bfree) * bsize - named);
  const largest = [...sizes].sort(([, a], [, b]) => b - a).slice(0, MOST_NAMED);
  return largest.map(([name, bytes]) => `${name} (${roughBytes(bytes)})`).join(", ");
}

/**
 * A file with several links counts for the first folder that has it. So an image comes before the disks that rest on
 * it, and a run is left with what is its own, such as a paused guest.
 */
async function nameFolders(home: Home, { disks, microVMs }: SpaceUsers): Promise<Map<string, string>> {
  const rank = ({ spec }: Disk): number => (spec.image ? 0 : spec.snapshot ? 1 : 2);
  const names = new Map<string, string>();
  for (const disk of disks.toSorted((a, b) => rank(a) - rank(b)))
    names.set(join(home.disks, diskID(disk)), describeDisk(disk));
  for (const folder of await listFolder(home.disks)) {
    const path = join(home.disks, folder);
    if (!names.has(path)) names.set(path, `the folder disks/${folder}`);
  }
  for (const folder of ["etcd", "logs", "replaced", "kits"] as const) names.set(home[folder], `the folder ${folder}`);
  for (const microVM of microVMs) names.set(join(home.runs, runID(microVM)), `the run of VM ${parentName(microVM)}`);
  return names;
}

/** Leaves out the inodes in `counted`, and adds its own. */
async function bytesUnder(path: string, counted: Set<number>): Promise<number> {
  const found = await unlessMissing(lstat(path));
  if (!found || counted.has(found.ino)) return 0;
  counted.add(found.ino);
  let bytes = found.blocks * BLOCK_BYTES;
  for (const name of found.isDirectory() ? await listFolder(path) : [])
    bytes += await bytesUnder(join(path, name), counted);
  return bytes;
}
