import { watch } from "node:fs";
import { rm, statfs } from "node:fs/promises";
import { basename } from "node:path";
import { MIB } from "../../api/quantity.ts";
import { startPeriodic } from "../../kube/periodic.ts";
import type { Runtime } from "../../kube/runtime.ts";
import { exists, publish } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { run } from "../../system/run.ts";
import { oneAtATime } from "../../system/serial.ts";
import type { Gauges } from "../context.ts";

const RESERVE_BYTES = 96 * MIB;
const LOW_BYTES = 32 * MIB;
/** Far enough above the low mark that neither freeing the reserve nor taking it again flips the answer. */
const RECOVERED_BYTES = RESERVE_BYTES + 2 * LOW_BYTES;

/**
 * A reserve file is given up when the state filesystem fills, so that etcd can still record a
 * deletion. Its absence is the record that space is low, which makes the answer steady and lasting.
 */
export function createGauges(runtime: Runtime, home: Home): Gauges {
  const listeners: (() => void)[] = [];
  const notify = (): void => {
    for (const listener of listeners) listener();
  };
  const inTurn = oneAtATime();

  async function isSpaceLow(): Promise<boolean> {
    const [{ bavail, bsize }, reserved] = await Promise.all([statfs(home.root), exists(home.reserve)]);
    const low = bavail * bsize < (reserved ? LOW_BYTES : RECOVERED_BYTES);
    if (low !== reserved) return low;
    if (low) await rm(home.reserve, { force: true });
    else
      await publish(home.reserve, (partial) => run("fallocate", ["--posix", "--length", `${RESERVE_BYTES}`, partial]));
    notify();
    return low;
  }

  startPeriodic(runtime, { name: "space check", firstMs: 0, everyMs: 3000 }, () => inTurn(isSpaceLow));
  watch(home.root, { signal: runtime.signal }, (_event, name) => {
    if (name === basename(home.shutdown)) notify();
  });
  return {
    read: async () => ({ shuttingDown: await exists(home.shutdown), spaceLow: await inTurn(isSpaceLow) }),
    watch: (onChange) => void listeners.push(onChange),
  };
}
