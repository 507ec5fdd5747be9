// What the built-in supervisor costs for each unit that it holds.

import { randomBytes } from "node:crypto";
import { mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stopUnit } from "../src/install/home/units.ts";
import { dismantleSupervisor, openSupervisor } from "../src/supervisor/backends.ts";
import { removeTree } from "../src/system/files.ts";
import { processesUnder } from "../test/support/leftovers.ts";
import type { Result } from "./ratio.ts";
import { startSleeper } from "./sleeper.ts";

const UNITS = 30;

/** The PSS of all the supervisor's processes, the watchdog and its shim included, shared among the units. */
export async function benchUnits(): Promise<Result[]> {
  const folder = await mkdtemp(join(tmpdir(), "hearth-bench-"));
  const options = { folder, prefix: `hearth-${randomBytes(4).toString("hex")}-` };
  const supervisor = openSupervisor("builtin", options);
  const startsMs: number[] = [];
  try {
    for (let count = 0; count < UNITS; count++) {
      const began = performance.now();
      await startSleeper(supervisor, options.prefix + count);
      startsMs.push(performance.now() - began);
    }
    const sizes = await Promise.all((await processesUnder(folder)).map(({ pid }) => pssKiB(pid)));
    const perUnitMiB = sizes.reduce((sum, size) => sum + size, 0) / UNITS / 1024;
    const medianMs = startsMs.toSorted((a, b) => a - b)[UNITS / 2]?.toFixed(0);
    const detail = `${sizes.length} processes for ${UNITS} units; the median start takes ${medianMs} ms`;
    return [
      { title: "The built-in supervisor's PSS for each unit", value: perUnitMiB, unit: " MiB", target: 2, detail },
    ];
  } finally {
    for (const name of await supervisor.list()) await stopUnit(supervisor, name);
    supervisor.close();
    await dismantleSupervisor("builtin", options);
    await removeTree(folder);
  }
}

async function pssKiB(pid: number): Promise<number> {
  return Number(/^Pss: +(\d+)/m.exec(await readFile(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1]);
}
