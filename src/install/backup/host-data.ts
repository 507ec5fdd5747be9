// Puts a host's disks and paused guests back from a backup. A disk that the home still has is newer, and is left alone.

import { chmod, chown, mkdir, readdir, realpath, rename, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { diskID } from "../../api/host-names.ts";
import { KUBERNETES_MINOR, TENANT_ETCD_MEMBER } from "../../api/tenancy.ts";
import type { Setup } from "../../cache/setup.ts";
import { assembleDisk } from "../../image/backed-up-disk.ts";
import { DATA_FILE, FOLDER_PARTS, RECORD_FILE, readRecord, writeRecord } from "../../image/disk-record.ts";
import { flagWords } from "../../kube/client/flags.ts";
import { CONTROL_PLANE_PROGRAMS } from "../../programs/catalog.ts";
import { ETCD_FILE, hostPath, LAYER_FILE } from "../../protocol/backup/contents.ts";
import { Damaged } from "../../protocol/backup/records.ts";
import { messageOf } from "../../system/errors.ts";
import { exists, flush, flushTree, linkOrCopy, listFolder, removeTree, writeAtomic } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import type { Progress } from "../../system/progress.ts";
import { run } from "../../system/run.ts";
import { PLAN_FILE, readPlans } from "../../vmm/run-plan.ts";

/** A tenant's workers have seen later revisions than the backup has, and must not take its own for old ones. */
const REVISION_BUMP = 1_000_000_000;

export interface HostData {
  home: Home;
  /** Where the backup was unpacked. */
  staging: string;
  hostName: string;
  tools: Setup;
}

export function hasDisk(home: Home, id: string): Promise<boolean> {
  return exists(join(home.disks, id, RECORD_FILE));
}

/** Readies everything within `staging`. */
export async function prepareHostData({ home, staging, hostName, tools }: HostData, progress: Progress): Promise<void> {
  const own = join(staging, hostPath(hostName));
  const ids = await listFolder(join(own, "disks"));
  const withData: string[] = [];
  // Saved memory names the tree whose QEMU saved it. Without that tree the current one is tried, if its QEMU is alike.
  const treeFor = async (tree: string | undefined): Promise<string | undefined> =>
    tree && ((await exists(join(home.trees, tree))) ? tree : basename(tools.tree));

  for (const [index, id] of ids.entries()) {
    progress(`Preparing disk ${index + 1} of ${ids.length}`);
    const folder = join(own, "disks", id);
    if ((await readRecord(folder))?.endpoint) await dropCopy(folder);
    else withData.push(id);
    const record = await assembleDisk(home, staging, folder);
    if (record.user) await prepareControlPlane(folder, record.user, tools);
    // If its Disk asks for other programs than these, the agent replaces them before they run.
    const kubernetes = record.user ? KUBERNETES_MINOR : undefined;
    await writeRecord(folder, { ...record, kubernetes, tree: await treeFor(record.tree) });
    await flushTree(folder);
  }
  for (const plan of await readPlans(join(own, "runs"))) {
    const folder = join(own, "runs", basename(plan.id));
    // Saved memory fits only the disks that were copied with it.
    if (plan.disks.every((name) => withData.includes(diskID(name)))) {
      await writeAtomic(
        join(folder, PLAN_FILE),
        JSON.stringify({ ...plan, bootID: "", tree: await treeFor(plan.tree) }),
      );
      await flushTree(folder);
    } else await removeTree(folder);
  }
}

/** A disk on shared storage is still there, and newer than the backup's copy. */
async function dropCopy(folder: string): Promise<void> {
  await removeTree(join(folder, LAYER_FILE));
  await writeFile(join(folder, DATA_FILE), "", { mode: 0o600 });
}

async function prepareControlPlane(folder: string, user: number, tools: Setup): Promise<void> {
  const data = join(folder, FOLDER_PARTS.data);
  const programs = join(folder, FOLDER_PARTS.programs);
  await mkdir(data, { mode: 0o700 });
  const flags = flagWords({ ...TENANT_ETCD_MEMBER, "bump-revision": REVISION_BUMP, "mark-compacted": true });
  await restoreEtcd(join(folder, ETCD_FILE), flags, data);
  await removeTree(join(folder, ETCD_FILE));
  for (const path of ["", ...(await readdir(data, { recursive: true }))]) await chown(join(data, path), user, user);
  await mkdir(programs);
  await chmod(programs, 0o755);
  for (const program of CONTROL_PLANE_PROGRAMS)
    await linkOrCopy(await realpath(tools.programs[program]), join(programs, program));
}

export async function restoreEtcd(snapshot: string, flags: string[], cwd: string): Promise<void> {
  await run("etcdutl", ["snapshot", "restore", snapshot, ...flags], { cwd, endsWithCaller: true }).catch((error) =>
    Promise.reject(new Damaged(messageOf(error))),
  );
}

/**
 * Resolves to how many disks were put back. Paused guests go first, since a restore that is repeated after a crash takes
 * a guest only together with all of its disks.
 */
export async function placeHostData({ home, staging, hostName }: HostData): Promise<number> {
  const own = join(staging, hostPath(hostName));
  const disks = await listFolder(join(own, "disks"));
  for (const [part, folder] of [
    ["runs", home.runs],
    ["disks", home.disks],
  ] as const) {
    await mkdir(folder, { recursive: true });
    for (const id of await listFolder(join(own, part))) {
      if (part === "runs" && (await exists(join(folder, id)))) continue;
      // A folder without a record is what is left of a disk that was being removed.
      await removeTree(join(folder, id));
      await rename(join(own, part, id), join(folder, id));
    }
    await flush(folder);
  }
  return disks.length;
}
