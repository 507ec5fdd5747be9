import { type Clock, sleep } from "../../system/clock.ts";

const BURST = 60;
const INTERVAL_MS = 500;

/** Lets each key have a burst of reconciles, and then two a second. */
export function createPace(
  clock: Clock,
  signal: AbortSignal,
): { wait(key: string): Promise<void>; forget(key: string): void } {
  /** When each key will have its whole burst again. */
  const restedAt = new Map<string, number>();
  return {
    async wait(key) {
      const now = clock.uptimeMs();
      const at = Math.max(now, restedAt.get(key) ?? now) + INTERVAL_MS;
      restedAt.set(key, at);
      const waitMs = at - now - BURST * INTERVAL_MS;
      if (waitMs > 0) await sleep(clock, waitMs, signal);
    },
    forget: (key) => void restedAt.delete(key),
  };
}
