import { setTimeout as sleep } from "node:timers/promises";

/** Waits until `check` returns something truthy, and returns that. A throw counts as "not yet". */
export async function until<T>(what: string, check: () => T | Promise<T>, timeoutMs = 60_000): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    let last: unknown;
    try {
      const value = await check();
      if (value) return value;
      last = value;
    } catch (error) {
      last = error;
    }
    if (performance.now() > deadline) throw new Error(`timed out waiting for ${what}; last saw: ${last}`);
    await sleep(50);
  }
}
