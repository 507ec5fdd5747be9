// The links by which a run's VMM reaches its Disks.
import { chown, link } from "node:fs/promises";
import { join } from "node:path";
import { diskID } from "../../../../api/host-names.ts";
import type { RunDisk } from "../../../../api/v1alpha1/microvm.ts";
import { layersOf } from "../../../../image/backing-chain.ts";
import { BASE_FILE, DATA_FILE, PARENT_FILE } from "../../../../image/disk-record.ts";
import { KIT_DISK_FILE } from "../../../../programs/tree/kit-disk.ts";
import { linkOrCopy, removeTree } from "../../../../system/files.ts";
import type { Drive } from "../../../../vmm/driver.ts";
import type { RunHost } from "./host.ts";

interface RunFiles {
  folder: string;
  /** The VMM's uid, when the agent is root. */
  user?: number;
}

/** A saved Firecracker guest knows its drives by these names, in which the settings disk is not counted. */
function filesOf(index: number): { data: string; base: string; parent: string } {
  const number = Math.max(0, index - 1);
  return { data: `disk${number}.img`, base: `base${number}.img`, parent: `parent${number}.img` };
}

/** Safe to repeat. */
export async function linkDrive(
  { home, diskStore }: RunHost,
  { folder, user }: RunFiles,
  { name, serial, endpoint }: RunDisk,
  index: number,
): Promise<Drive> {
  const record = await diskStore.read(diskID(name));
  if (!record) throw new Error(`the data of Disk "${name}" is missing from this host`);
  const files = filesOf(index);
  const base = record.base && layersOf(record.base, files.base, files.parent);
  const disk = join(home.disks, diskID(name));
  await unlinkDrive(folder, index);
  await link(join(disk, DATA_FILE), join(folder, files.data));
  if (base) await link(join(disk, BASE_FILE), join(folder, files.base));
  if (base?.base) await link(join(disk, PARENT_FILE), join(folder, files.parent));
  if (user) await chown(join(folder, files.data), user, user);
  return { file: files.data, format: record.format, serial, readOnly: false, base, endpoint, index };
}

export async function unlinkDrive(folder: string, index: number): Promise<void> {
  await Promise.all(Object.values(filesOf(index)).map((file) => removeTree(join(folder, file))));
}

/** `tree` is the one whose kernel the guest runs. No Volume can have this serial, for its underscore. */
export async function linkKitDrive({ home }: RunHost, folder: string, tree: string | undefined): Promise<Drive> {
  await linkOrCopy(join(tree ? join(home.trees, tree) : home.tree, KIT_DISK_FILE), join(folder, KIT_DISK_FILE));
  return { file: KIT_DISK_FILE, format: "raw", serial: "hearth_kit", readOnly: true };
}
