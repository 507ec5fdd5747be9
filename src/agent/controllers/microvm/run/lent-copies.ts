// The files into which a VMM copies its drives. It can open only what is in its run's folder, so each is linked there.
import { chmod, chown, link, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { DATA_FILE, type DiskRecord } from "../../../../image/disk-record.ts";
import { listFolder, removeTree } from "../../../../system/files.ts";
import type { DriveCopy } from "../../../../vmm/driver.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import { createOverlay } from "../../disk/overlay.ts";
import { driveIndex } from "./in-force.ts";

const PREFIX = "backup";

/** Makes `target` an empty qcow2, which is to get the disk's own layer. */
export async function lendCopy(
  runFolder: string,
  plan: RunPlan,
  { name, sizeBytes, base, endpoint }: DiskRecord,
  target: string,
): Promise<DriveCopy> {
  await createOverlay(dirname(target), sizeBytes, base?.format);
  await rename(join(dirname(target), DATA_FILE), target);
  await chmod(target, 0o600);
  if (plan.user) await chown(target, plan.user, plan.user);
  const index = driveIndex(plan, name);
  const file = `${PREFIX}${index}.img`;
  await removeTree(join(runFolder, file));
  await link(target, join(runFolder, file));
  return { index, layered: base !== undefined, remote: endpoint !== undefined, file };
}

export async function takeBackCopies(runFolder: string): Promise<void> {
  for (const file of await listFolder(runFolder)) if (file.startsWith(PREFIX)) await removeTree(join(runFolder, file));
}
