// A tenant control plane's Disk: its data, and its own links to the programs, so that an upgrade of hearth leaves them be.
import { chmod, chown, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { KUBERNETES_MINOR, KUBERNETES_MINORS } from "../../../api/tenancy.ts";
import {
  BEFORE_UPGRADE_FILE,
  type DiskRecord,
  FOLDER_PARTS,
  kubernetesOf,
  writeRecord,
} from "../../../image/disk-record.ts";
import { saveEtcd } from "../../../image/etcd-snapshot.ts";
import { ImageRefused } from "../../../image/job.ts";
import { CONTROL_PLANE_PROGRAMS } from "../../../programs/catalog.ts";
import { programPath } from "../../../programs/programs.ts";
import { exists, flush, linkOrCopy, publish, removeTree } from "../../../system/files.ts";
import { cacheFolder, type Home } from "../../../system/home.ts";
import type { Job } from "./job.ts";

/** It gets the home's programs. If the Disk asks for another version, `changePrograms` follows. */
export async function layOutFolder(home: Home, folder: string, name: string, user: number): Promise<DiskRecord> {
  const data = join(folder, FOLDER_PARTS.data);
  const programs = join(folder, FOLDER_PARTS.programs);
  await mkdir(data, { mode: 0o700 });
  await chown(data, user, user);
  await mkdir(programs);
  await chmod(programs, 0o755);
  for (const program of CONTROL_PLANE_PROGRAMS) await linkOrCopy(join(home.bin, program), join(programs, program));
  // If the home has no etcd of its own, the control plane runs the one in the tree.
  if (await exists(join(home.bin, "etcd"))) await linkOrCopy(join(home.bin, "etcd"), join(programs, "etcd"));
  return { version: 1, name, format: "raw", sizeBytes: 0, user, kubernetes: KUBERNETES_MINOR };
}

/** Processes that run keep their programs until they are restarted. */
export async function changePrograms(
  home: Home,
  { folder, record }: { folder: string; record: DiskRecord },
  version: string,
  { progress, signal }: Job,
): Promise<void> {
  if (!KUBERNETES_MINORS.includes(version)) throw new ImageRefused(`this host has no Kubernetes ${version}`);
  const isHomes = version === KUBERNETES_MINOR;
  if (!isHomes) await (await import("../../../cache/setup.ts")).setupControlPlane(cacheFolder(), progress, version);
  const before = kubernetesOf(record);
  if (KUBERNETES_MINORS.includes(before) && KUBERNETES_MINORS.indexOf(before) < KUBERNETES_MINORS.indexOf(version)) {
    progress("saving its data");
    await publish(join(folder, BEFORE_UPGRADE_FILE), (partial) => saveEtcd(folder, partial, signal));
  }
  signal.throwIfAborted();
  // Should this be cut short, the record shows that the programs are mixed.
  await writeRecord(folder, { ...record, kubernetes: "" });
  for (const program of CONTROL_PLANE_PROGRAMS) {
    const source = isHomes ? join(home.bin, program) : programPath(cacheFolder(), program, version);
    const target = join(folder, FOLDER_PARTS.programs, program);
    await removeTree(target);
    await linkOrCopy(source, target);
  }
  await flush(join(folder, FOLDER_PARTS.programs));
  await writeRecord(folder, { ...record, kubernetes: version });
}
