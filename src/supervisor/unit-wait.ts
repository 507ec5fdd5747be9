import { backoffMs, sleep, systemClock } from "../system/clock.ts";

/** Waits for something that takes moments and sends no event. Rejects with `failure` when it does not come. */
export async function waitBriefly(check: () => Promise<boolean>, failure: string, timeoutMs = 10_000): Promise<void> {
  const deadline = systemClock.uptimeMs() + timeoutMs;
  for (let attempt = 1; !(await check()); attempt++) {
    if (systemClock.uptimeMs() > deadline) throw new Error(failure);
    await sleep(systemClock, backoffMs(attempt, 2, 200));
  }
}
