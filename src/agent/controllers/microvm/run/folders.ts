// The runs' folders in the home, and the disks that they link to.

import { watch } from "node:fs";
import { chmod, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { diskID, runID } from "../../../../api/host-names.ts";
import {
  BASE_FILE,
  BEGUN_FILE,
  capturedFile,
  DATA_FILE,
  MEMORY_FILE,
  mostBytesIn,
  PARENT_FILE,
  readRecord,
  STATE_FILE,
  writeRecord,
} from "../../../../image/disk-record.ts";
import {
  allocatedBytes,
  copySparse,
  exists,
  flush,
  listFolder,
  removeTree,
  writeAtomic,
} from "../../../../system/files.ts";
import { requireFreeBytes } from "../../../../system/free-space.ts";
import type { DriveCopy } from "../../../../vmm/driver.ts";
import { DRIVERS } from "../../../../vmm/drivers.ts";
import { readExitReason } from "../../../../vmm/exit-reason.ts";
import { PLAN_FILE, type RunPlan, readPlans } from "../../../../vmm/run-plan.ts";
import { rewriteSettings } from "./boot.ts";
import { linkDrive, unlinkDrive } from "./drives.ts";
import type { RunFolders, SavedGuest } from "./environment.ts";
import type { RunHost } from "./host.ts";
import { lendCopy, takeBackCopies } from "./lent-copies.ts";
import { choosePorts } from "./ports.ts";
import { consoleLog, prepareRun } from "./prepare.ts";
import {
  abandonPause,
  beginPause,
  commitPause,
  discardSaved,
  prepareHolder,
  readPortsUse,
  readSaved,
} from "./saved-guest.ts";

export async function openRunFolders(host: RunHost): Promise<RunFolders> {
  const { home } = host;
  // Only this process writes the folders, so one reading serves.
  const plans = new Map((await readPlans(home.runs)).map((plan) => [plan.id, plan]));
  const savedGuests = new Map<string, SavedGuest | undefined>();
  const pathOf = (id: string): string => join(home.runs, id);
  for (const id of plans.keys()) savedGuests.set(id, await readSaved(pathOf(id)));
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
    async copyDisks(into, disks) {
      for (const [index, name] of disks.entries()) {
        const folder = join(home.disks, diskID(name));
        if (!(await readRecord(folder))?.endpoint)
          await copySparse(join(folder, DATA_FILE), join(into, capturedFile(index)));
      }
    },
    async lendCopies(plan, into, disks) {
      const copies: DriveCopy[] = [];
      for (const [position, name] of disks.entries()) {
        const record = await readRecord(join(home.disks, diskID(name)));
        if (record?.endpoint)
          copies.push(await lendCopy(pathOf(plan.id), plan, record, join(into, capturedFile(position))));
      }
      return copies;
    },
    takeBackCopies: (id) => takeBackCopies(pathOf(id)),
    // Each disk is written twice, and by some VMMs the memory is too. A fork's changes are merged with its Snapshot's.
    async requireSpace(plan, into, { disks, memory }) {
      let neededBytes = memory ? 2 * (plan.memoryBytes ?? 0) : 0;
      for (const folder of disks.map((name) => join(home.disks, diskID(name)))) {
        neededBytes += 2 * (await mostBytesIn(folder));
        if (await exists(join(folder, PARENT_FILE))) neededBytes += await allocatedBytes(join(folder, BASE_FILE));
      }
      await requireFreeBytes(into, neededBytes);
    },

    async prepare(microVM, secret, slot) {
      const others = [...plans.values()].filter((plan) => plan.microVM !== microVM.metadata.name);
      const id = runID(microVM);
      const saved = savedGuests.get(id);
      const earlier = plans.get(id);
      const plan = await prepareRun(host, microVM, secret, {
        slot,
        others,
        resumption: saved && earlier && { saved, earlier },
      });
      plans.set(plan.id, plan);
      return plan;
    },

    async remove(id) {
      await removeTree(pathOf(id));
      plans.delete(id);
      savedGuests.delete(id);
    },
    choosePorts: (plan, wanted) =>
      choosePorts(
        plan,
        wanted,
        [...plans.values()].filter(({ id }) => id !== plan.id),
      ),
    linkDrive: ({ id, user }, disk, index) => linkDrive(host, { folder: pathOf(id), user }, disk, index),
    unlinkDrive: ({ id }, index) => unlinkDrive(pathOf(id), index),

    async noteGrowth({ name, sizeBytes }) {
      const folder = join(home.disks, diskID(name));
      const record = await readRecord(folder);
      if (!record || record.sizeBytes >= sizeBytes) return;
      await flush(join(folder, DATA_FILE));
      await writeRecord(folder, { ...record, sizeBytes });
    },

    async updatePlan(id, changes) {
      const plan = plans.get(id);
      if (!plan) throw new Error("the VM has stopped");
      await writeAtomic(join(pathOf(id), PLAN_FILE), JSON.stringify({ ...plan, ...changes }));
      plans.set(id, { ...plan, ...changes });
    },
    saved: async (id) => savedGuests.get(id),
    async beginPause({ id, memoryBytes = 0 }) {
      await abandonPause(pathOf(id));
      await requireFreeBytes(pathOf(id), 2 * memoryBytes);
      return beginPause(pathOf(id));
    },
    async commitPause({ id, disks }, saved) {
      await commitPause(
        pathOf(id),
        disks.map((name) => join(home.disks, diskID(name), DATA_FILE)),
        saved,
      );
      savedGuests.set(id, saved);
      await flush(pathOf(id));
    },
    abandonPause: (id) => abandonPause(pathOf(id)),
    async discardSaved(id) {
      await discardSaved(pathOf(id));
      savedGuests.delete(id);
    },
    watchWanted(id, onChange) {
      try {
        const watcher = watch(pathOf(id), (_event, name) => name === "wanted" && onChange()).on("error", () => {});
        return () => watcher.close();
      } catch {
        // With no inotify watch to spare, the next observation finds the marker.
        return () => {};
      }
    },
    portsUse: (id) => readPortsUse(pathOf(id)),
    prepareHolder: (plan) => prepareHolder(pathOf(plan.id), plan),
    rewriteSettings: (microVM, secret) => rewriteSettings(microVM, secret, pathOf(runID(microVM))),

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
