// QEMU's two ends of a live migration. The bytes pass through unix sockets, which the agents join by TLS.

import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Channel } from "../../protocol/peers.ts";
import { anySignal } from "../../system/abort.ts";
import { messageOf } from "../../system/errors.ts";
import { formatBytes, MIB } from "../../system/quantity.ts";
import { type LiveMigration, type Sending, SOCKETS } from "../driver.ts";
import { connectToVmm } from "../socket.ts";
import { beginOutgoing } from "./outgoing.ts";
import type { Job, Monitor } from "./qmp.ts";

const LOOK_EVERY_MS = 250;
/** A mirror holds up the guest's writes, so a target that stops responding is soon abandoned. */
const STALL_MS = 20_000;
const TIDY_MS = 15_000;
const SETTLED = [undefined, "none", "completed", "failed", "cancelled"];
export const WITH_EVENTS = { capabilities: [{ capability: "events", state: true }] };

interface Progress {
  status?: string;
  "error-desc"?: string;
  ram?: { transferred: number; remaining: number; total: number; "dirty-sync-count": number };
}

/** Returns a function that is told how much has been copied, and throws when that has not grown for too long. */
function stallWatch(): (bytes: number) => void {
  let reached = -1;
  let reachedAt = performance.now();
  return (bytes) => {
    if (bytes !== reached) {
      reached = bytes;
      reachedAt = performance.now();
    }
    if (performance.now() - reachedAt > STALL_MS) throw new Error(`nothing was copied for ${STALL_MS / 1000} s`);
  };
}

async function unlessStalled(work: Promise<void>, copiedBytes: () => number): Promise<void> {
  const advance = stallWatch();
  const done = work.then(() => true);
  while (!(await Promise.race([done, delay(LOOK_EVERY_MS, false)]))) advance(copiedBytes());
}

export function qemuMigration(folder: string, monitor: Monitor): LiveMigration {
  const { execute } = monitor;
  const jobs = (): Promise<Job[]> => execute("query-jobs");

  /** Calls `look` again after each event, until it returns true. */
  async function until(look: () => Promise<boolean>, signal: AbortSignal): Promise<void> {
    for (;;) {
      const event = monitor.nextEvent();
      if (await look()) return;
      await Promise.race([event, delay(LOOK_EVERY_MS)]);
      signal.throwIfAborted();
    }
  }

  /** A mirror that is cancelled once it is ready first makes its target whole, and flushes it. */
  async function endMirrors({ force }: { force: boolean }, signal: AbortSignal): Promise<Job[]> {
    for (const { id, status } of await jobs()) {
      // The job may end by itself meanwhile, and then its own error gives the cause.
      if (status !== "concluded") await execute("block-job-cancel", { device: id, force }).catch(() => {});
    }
    let ended: Job[] = [];
    await until(async () => {
      ended = await jobs();
      return ended.every(({ status }) => status === "concluded");
    }, signal);
    return ended;
  }

  async function send({ drives, open, sentBytes, report, signal }: Sending): Promise<void> {
    const advance = stallWatch();
    const sound = (list: Job[]): Job[] => {
      const broken = list.find(({ error }) => error);
      if (broken) throw new Error(`a disk could not be copied: ${broken.error}`);
      return list;
    };

    for (const { index, layered } of drives) {
      const device = `drive${index}`;
      const target = `copy-${index}`;
      const server = { type: "unix", path: await open("disks") };
      await execute("blockdev-add", { driver: "nbd", "node-name": target, server, export: device, discard: "unmap" });
      const manner = { sync: layered ? "top" : "full", "copy-mode": "write-blocking", "auto-dismiss": false };
      await execute("blockdev-mirror", { "job-id": `mirror-${index}`, device, target, ...manner });
    }
    await until(async () => {
      const list = sound(await jobs());
      const sum = (field: "current-progress" | "total-progress"): number =>
        list.reduce((bytes, job) => bytes + job[field], 0);
      advance(sum("current-progress"));
      report(`copying disks (${Math.floor((100 * sum("current-progress")) / (sum("total-progress") || 1))}%)`);
      return list.every(({ status }) => status === "ready");
    }, signal);

    await beginOutgoing(monitor, { socket: await open("memory"), holdAtSwitch: true, signal });
    const reaches = (wanted: string): Promise<void> =>
      until(async () => {
        const { status, ram, "error-desc": cause = status } = await execute<Progress>("query-migrate");
        if (status === wanted) return true;
        if (status === "failed" || status === "cancelled") throw new Error(`memory could not be copied: ${cause}`);
        advance(ram?.transferred ?? 0);
        if (ram && status === "active")
          report(
            `copying memory (pass ${ram["dirty-sync-count"]}, ${formatBytes(Math.ceil(ram.remaining / MIB) * MIB)} left)`,
          );
        return false;
      }, signal);
    await reaches("pre-switchover");
    // The guest is paused from here on.
    const flushed = endMirrors({ force: false }, anySignal(signal, AbortSignal.timeout(STALL_MS)));
    sound(
      await flushed.catch((error) =>
        Promise.reject(new Error(`the disks' last writes did not arrive: ${messageOf(error)}`)),
      ),
    );
    // QEMU answers nothing until it has sent the rest, which after a single pass can be much.
    await monitor.patiently(signal, async () => {
      await execute("migrate-continue", { state: "pre-switchover" });
      await unlessStalled(reaches("completed"), sentBytes);
    });
    await until(async () => (await execute<{ status: string }>("query-status")).status === "postmigrate", signal);
  }

  let exported: Promise<void> | undefined;
  async function exportDrives(indexes: number[]): Promise<void> {
    await execute("nbd-server-start", { addr: { type: "unix", data: { path: `${SOCKETS}/disks` } } });
    for (const name of indexes.map((index) => `drive${index}`)) {
      await execute("block-export-add", { type: "nbd", id: name, "node-name": name, writable: true });
    }
  }

  return {
    send,

    async withdraw() {
      const signal = AbortSignal.timeout(TIDY_MS);
      await execute("migrate_cancel");
      await until(async () => SETTLED.includes((await execute<Progress>("query-migrate")).status), signal);
      for (const { id } of await endMirrors({ force: true }, signal)) await execute("job-dismiss", { id });
      const nodes = await execute<{ "node-name": string }[]>("query-named-block-nodes", { flat: true });
      for (const { "node-name": name } of nodes)
        if (name.startsWith("copy-")) await execute("blockdev-del", { "node-name": name });
      await until(async () => {
        const { status } = await execute<{ status: string }>("query-status");
        if (status === "postmigrate" || status === "paused") await execute("cont");
        return status !== "finish-migrate";
      }, signal);
    },

    async accept(channel: Channel, drives) {
      const { status } = await execute<{ status: string }>("query-status");
      if (status !== "inmigrate") throw new Error("the guest has already arrived");
      if (channel === "disks") {
        exported ??= exportDrives(drives.map(({ index }) => index));
        await exported;
      } else {
        await execute("migrate-set-capabilities", WITH_EVENTS);
        await execute("migrate-incoming", { uri: `unix:${SOCKETS}/memory` });
      }
      return connectToVmm(join(folder, SOCKETS, channel));
    },

    async takeOver() {
      // Every export has ended by the time that this answers, so nothing else writes the disks.
      if ((await execute<unknown[]>("query-block-exports")).length > 0) await execute("nbd-server-stop");
      await execute("cont");
    },
  };
}
