// Backs drives up with QEMU's backup jobs, which copy a block to the target before the guest may overwrite it.

import { setTimeout as delay } from "node:timers/promises";
import type { DriveCopier } from "../driver.ts";
import type { Job, Monitor } from "./qmp.ts";

/** Begins the name of each job and node. A migration's are named copy-N, and withdrawing one removes these too. */
const PREFIX = "copy-backup";
const LOOK_EVERY_MS = 250;
const TIDY_MS = 15_000;
/** A job that can't learn which blocks are in use reads one cluster at a time. At the default, that is a round trip for each 64 KiB. */
const REMOTE_READ_BYTES = 1024 * 1024;

export function qemuCopier({ execute, nextEvent }: Monitor): DriveCopier {
  const ownJobs = async (): Promise<Job[]> =>
    (await execute<Job[]>("query-jobs")).filter(({ id }) => id.startsWith(PREFIX));

  async function untilConcluded(onLook: (jobs: Job[]) => void, signal: AbortSignal): Promise<Job[]> {
    for (;;) {
      const event = nextEvent();
      const jobs = await ownJobs();
      onLook(jobs);
      if (jobs.every(({ status }) => status === "concluded")) return jobs;
      await Promise.race([event, delay(LOOK_EVERY_MS)]);
      signal.throwIfAborted();
    }
  }

  return {
    async open(copies) {
      const drivers = (await execute<{ drv: string }[]>("query-named-block-nodes", { flat: true })).map(
        ({ drv }) => drv,
      );
      // A backup job asks which blocks are in use, which image/backing-chain.ts keeps from reaching Longhorn.
      if (drivers.includes("iscsi") && !drivers.includes("blkdebug"))
        throw new Error("its disks on Longhorn were opened by an earlier release; restart the VM");
      // QEMU lets go of its drives once it has saved a guest's memory.
      const { status } = await execute<{ status: string }>("query-status");
      if (status === "postmigrate") await execute("blockdev-set-active", { active: true });
      for (const { index, file } of copies) {
        // The copy is read back at once, so it need not reach the host's disk.
        const target = { driver: "file", filename: file, cache: { "no-flush": true } };
        await execute("blockdev-add", {
          driver: "qcow2",
          "node-name": PREFIX + index,
          file: target,
          backing: null,
          "detect-zeroes": "on",
        });
      }
    },

    async start(copies) {
      const actions = copies.map(({ index, layered, remote }) => ({
        type: "blockdev-backup",
        data: {
          "job-id": `${PREFIX}-job${index}`,
          device: `drive${index}`,
          target: PREFIX + index,
          sync: layered ? "top" : "full",
          "auto-dismiss": false,
          // Several workers would store the blocks in another order each time, and restic would find none of them again.
          "x-perf": { "max-workers": 1, ...(remote && { "min-cluster-size": REMOTE_READ_BYTES }) },
        },
      }));
      await execute("transaction", { actions });
    },

    async wait(copies, report, signal) {
      const sum = (jobs: Job[], field: "current-progress" | "total-progress"): number =>
        jobs.reduce((bytes, job) => bytes + job[field], 0);
      const jobs = await untilConcluded(
        (now) => report(sum(now, "current-progress") / (sum(now, "total-progress") || 1)),
        signal,
      );
      const cause = jobs.length < copies.length ? "it was interrupted" : jobs.find(({ error }) => error)?.error;
      if (cause) throw new Error(`a disk could not be copied: ${cause}`);
    },

    async end() {
      for (const { id, status } of await ownJobs()) {
        // The job may end by itself meanwhile.
        if (status !== "concluded") await execute("job-cancel", { id }).catch(() => {});
      }
      for (const { id } of await untilConcluded(() => {}, AbortSignal.timeout(TIDY_MS)))
        await execute("job-dismiss", { id });
      const nodes = await execute<{ "node-name": string }[]>("query-named-block-nodes", { flat: true });
      for (const { "node-name": name } of nodes)
        if (name.startsWith(PREFIX)) await execute("blockdev-del", { "node-name": name });
    },
  };
}
