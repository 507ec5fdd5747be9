import { sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import type { Runtime } from "./runtime.ts";

/** Runs `task` after `firstMs`, then `everyMs` after each end. A failure is logged, and waits for the next round. */
export function startPeriodic(
  { clock, log, signal }: Runtime,
  { name, firstMs, everyMs }: { name: string; firstMs: number; everyMs: number },
  task: () => Promise<unknown>,
): void {
  void (async () => {
    await sleep(clock, firstMs, signal);
    while (!signal.aborted) {
      await task().catch((error) => log.warn({ cause: messageOf(error) }, `${name} failed`));
      await sleep(clock, everyMs, signal);
    }
  })();
}

/** Processes the items one at a time. One that fails holds up no other, and the first failure is thrown at the end. */
export async function sweepEach<T>(items: T[], task: (item: T) => Promise<unknown>): Promise<void> {
  const failures: unknown[] = [];
  for (const item of items) await task(item).catch((error) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}
