// The runs' folders in the home, and the disks that they link to.
import { chmod, stat, statfs, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BASE_FILE, BEGUN_FILE, DATA_FILE, MEMORY_FILE, STATE_FILE } from "../../../../image/disk-record.ts";
import { unlessMissing } from "../../../../system/errors.ts";
import { copySparse, exists, flush, listFolder, removeTree, writeAtomic } from "../../../../system/files.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import { DRIVERS } from "../../../../vmm/drivers.ts";
import { readExitReason } from "../../../../vmm/exit-reason.ts";
import { type RunPlan, readPlans } from "../../../../vmm/run-plan.ts";
import type { RunFolders } from "./environment.ts";
import type { RunHost } from "./host.ts";
import { consoleLog, prepareRun } from "./prepare.ts";

const BLOCK_BYTES = 512;

export async function openRunFolders(host: RunHost): Promise<RunFolders> {
  const { home } = host;
  // Only this process writes the folders, so one reading serves.
  const plans = new Map((await readPlans(home.runs)).map((plan) => [plan.id, plan]));
  const pathOf = (id: string): string => join(home.runs, id);
  const rootOf = (plan: RunPlan): string => dirname(consoleLog(home, plan.disks[0]));

  return {
    pathOf,
    plans: async () => [...plans.values()],
    plan: async (id) => plans.get(id),
    list: () => listFolder(home.runs),
    hasMarker: (id, marker) => exists(join(pathOf(id), marker)),
    addMarker: (id, marker) => writeFile(join(pathOf(id), marker), ""),
    removeMarker: (id, marker) => removeTree(join(pathOf(id), marker)),
    markRootAsUsed: (plan) => writeAtomic(join(rootOf(plan), BEGUN_FILE), "1\n"),
    copyRoot: (plan, into) => copySparse(join(rootOf(plan), DATA_FILE), join(into, DATA_FILE)),
    requireSpace: (plan, into, { memory }) => requireSpace(into, rootOf(plan), memory ? (plan.memoryBytes ?? 0) : 0),

    async prepare(microVM, secret, slot) {
      const others = [...plans.values()].filter((plan) => plan.microVM !== microVM.metadata.name);
      const plan = await prepareRun(host, microVM, secret, slot, others);
      plans.set(plan.id, plan);
      return plan;
    },

    async remove(id) {
      await removeTree(pathOf(id));
      plans.delete(id);
    },

    async sealMemory(into) {
      for (const file of [MEMORY_FILE, STATE_FILE]) {
        await chmod(join(into, file), 0o444);
        await flush(join(into, file));
      }
    },

    async exitReason(id) {
      const plan = plans.get(id);
      if (!plan) return { cleanExit: "stopped", words: "" };
      return readExitReason(DRIVERS[plan.vmm], pathOf(id), consoleLog(home, plan.disks[0]));
    },
  };
}

/** A full filesystem would stop every guest on the host. The root is written twice, and by some VMMs the memory is too. */
async function requireSpace(into: string, root: string, memoryBytes: number): Promise<void> {
  const allocatedBytes = async (file: string): Promise<number> =>
    ((await unlessMissing(stat(join(root, file))))?.blocks ?? 0) * BLOCK_BYTES;
  const neededBytes = 2 * (memoryBytes + (await allocatedBytes(DATA_FILE))) + (await allocatedBytes(BASE_FILE));
  const { bavail, bsize } = await statfs(into);
  const freeBytes = bavail * bsize;
  if (neededBytes > freeBytes) {
    throw new Error(`it may need ${formatBytes(neededBytes)} on its host, which has ${formatBytes(freeBytes)} free`);
  }
}
