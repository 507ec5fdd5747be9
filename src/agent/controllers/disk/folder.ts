// A tenant control plane's Disk: its data, and its own links to the programs, so that an upgrade of hearth leaves them be.
import { chmod, chown, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { KUBERNETES_MINOR } from "../../../api/tenancy.ts";
import { type DiskRecord, FOLDER_PARTS } from "../../../image/disk-record.ts";
import { CONTROL_PLANE_PROGRAMS } from "../../../programs/catalog.ts";
import { exists, linkOrCopy } from "../../../system/files.ts";
import type { Home } from "../../../system/home.ts";

export async function layOutFolder(
  home: Home,
  folder: string,
  name: string,
  kubernetes: string,
  user: number,
): Promise<DiskRecord> {
  if (kubernetes !== KUBERNETES_MINOR)
    throw new Error(`this host has Kubernetes ${KUBERNETES_MINOR}, not ${kubernetes}`);
  const data = join(folder, FOLDER_PARTS.data);
  const programs = join(folder, FOLDER_PARTS.programs);
  await mkdir(data, { mode: 0o700 });
  await chown(data, user, user);
  await mkdir(programs);
  await chmod(programs, 0o755);
  for (const program of CONTROL_PLANE_PROGRAMS) await linkOrCopy(join(home.bin, program), join(programs, program));
  // If the home has no etcd of its own, the control plane runs the one in the tree.
  if (await exists(join(home.bin, "etcd"))) await linkOrCopy(join(home.bin, "etcd"), join(programs, "etcd"));
  return { version: 1, name, format: "raw", sizeBytes: 0, user };
}
