import { watch } from "node:fs";
import { stat, statfs, truncate } from "node:fs/promises";
import { basename } from "node:path";
import { startPeriodic } from "../../kube/runtime/periodic.ts";
import type { Runtime } from "../../kube/runtime/runtime.ts";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { exists } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { MIB } from "../../system/quantity.ts";
import { run } from "../../system/run.ts";
import { oneAtATime } from "../../system/serial.ts";
import type { Gauges } from "../context.ts";
import type { Runs } from "../controllers/microvm/run/runs.ts";
import { describeSpace } from "./space.ts";

const RESERVE_BYTES = 96 * MIB;
const SLICE_BYTES = 8 * MIB;
const LOW_BYTES = 32 * MIB;
/** Far enough above LOW_BYTES that neither freeing the reserve nor taking it again flips the answer. */
const RECOVERED_BYTES = RESERVE_BYTES + 2 * LOW_BYTES;

/**
 * A reserve file is released when the state filesystem fills, so that etcd can still record a deletion. It is released
 * a slice at a time, since a guest that is still writing takes whatever is free before it is paused. A shrunken reserve
 * also records that space is low, so the answer does not flap and survives a restart.
 */
export function createGauges(runtime: Runtime, home: Home, runs: Pick<Runs, "watch">): Gauges {
  const listeners: (() => void)[] = [];
  const notify = (): void => {
    for (const listener of listeners) listener();
  };
  const serially = oneAtATime();
  /** A reader was told that space is low, and has yet to be told when that ends. */
  let saidLow = false;
  let description: Promise<string> | undefined;

  async function measure(): Promise<{ free: number; reserved: number }> {
    const [{ bavail, bsize }, reserve] = await Promise.all([statfs(home.root), unlessMissing(stat(home.reserve))]);
    return { free: bavail * bsize, reserved: reserve?.size ?? 0 };
  }

  async function judge(): Promise<{ low: boolean; wasLow: boolean }> {
    const { free, reserved } = await measure();
    const wasLow = reserved < RESERVE_BYTES;
    return { wasLow, low: wasLow ? free + reserved < RECOVERED_BYTES : free < LOW_BYTES };
  }

  /** Begins to release the reserve, or takes it again. Resolves to whether space is low. */
  async function adjustReserve(): Promise<boolean> {
    const { low, wasLow } = await judge();
    if (low === wasLow) return low;
    try {
      if (low) await truncate(home.reserve, RESERVE_BYTES - SLICE_BYTES);
      else await run("fallocate", ["--posix", "--length", `${RESERVE_BYTES}`, home.reserve]);
      notify();
    } catch (error) {
      runtime.log.warn({ cause: messageOf(error) }, "the reserve could not be changed");
    }
    return low;
  }

  async function maintainReserve(): Promise<void> {
    if (!(await adjustReserve())) {
      if (saidLow) notify();
      saidLow = false;
      description = undefined;
      return;
    }
    const { free, reserved } = await measure();
    if (free < SLICE_BYTES / 2 && reserved > 0) await truncate(home.reserve, Math.max(0, reserved - SLICE_BYTES));
  }

  startPeriodic(runtime, { name: "space check", firstMs: 0, everyMs: 3000 }, () => serially(maintainReserve));
  // A guest may have been paused for lack of space. The status that says so needs space too, so this comes first.
  runs.watch(() => void serially(adjustReserve).catch(() => {}));
  watch(home.root, { signal: runtime.signal }, (_event, name) => {
    if (name === basename(home.shutdown)) notify();
  });
  return {
    async read() {
      const { low } = await serially(judge);
      saidLow ||= low;
      return { shuttingDown: await exists(home.shutdown), spaceLow: low };
    },
    describeSpace(users) {
      description ??= describeSpace(home, users).catch((error) => `unknown, since ${messageOf(error)}`);
      return description;
    },
    watch: (onChange) => void listeners.push(onChange),
  };
}
