// Asks a fleet's QEMUs themselves what they are doing.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MONITORS } from "../../src/vmm/qemu/command.ts";
import { connectQmp } from "../../src/vmm/qemu/qmp.ts";
import { readPlans } from "../../src/vmm/run-plan.ts";
import type { Fleet } from "./fleet-wiring.ts";

/** The folders of a VM's runs on every host, the newest first. */
export async function runFolders({ hosts }: Fleet, vm: string): Promise<string[]> {
  const runs = await Promise.all(
    hosts.map(async ({ home }) =>
      (await readPlans(home.runs)).map((plan) => ({ plan, folder: join(home.runs, plan.id) })),
    ),
  );
  const number = ({ plan }) => Number(plan.microVM.split("-").at(-1));
  return runs
    .flat()
    .filter(({ plan }) => plan.microVM.startsWith(`${vm}-`))
    .sort((a, b) => number(b) - number(a))
    .map(({ folder }) => folder);
}

/** Undefined if it does not answer. */
export async function ask(folder: string, command: string, args?: object) {
  try {
    const qmp = await connectQmp(join(folder, MONITORS.power));
    return await qmp.execute(command, args).finally(qmp.close);
  } catch {
    return undefined;
  }
}

/**
 * Keeps counting a VM's running copies. Returns a function that ends it, and gives the most seen. The
 * newest is asked first, so a switch between two questions can't pass for two at once.
 */
export function watchCopies(fleet: Fleet, vm: string): () => Promise<number> {
  let most = 0;
  let watching = true;
  const ended = (async () => {
    for (; watching; await sleep(50)) {
      let running = 0;
      for (const folder of await runFolders(fleet, vm)) if ((await ask(folder, "query-status"))?.running) running++;
      most = Math.max(most, running);
    }
  })();
  return async () => {
    watching = false;
    await ended;
    return most;
  };
}
