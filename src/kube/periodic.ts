import { sleep } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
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
