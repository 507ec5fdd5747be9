import type { MonotonicTime } from "../../api/v1alpha1/fields.ts";
import type { Clock } from "../../system/clock.ts";

export function monotonicNow(clock: Clock): MonotonicTime {
  return { bootID: clock.bootID(), uptimeMs: clock.uptimeMs() };
}

/** Undefined when the two were taken on different boots or machines, and so can't be compared. */
export function elapsedMs(since: MonotonicTime, now: MonotonicTime): number | undefined {
  return since.bootID === now.bootID ? now.uptimeMs - since.uptimeMs : undefined;
}

/** The shortest of the waits that there are. */
export function soonest(...waitsMs: (number | undefined)[]): number | undefined {
  const known = waitsMs.filter((ms) => ms !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}

/** Times how long each thing has gone unchanged. A restart resets the timers, which can only delay a deadline. */
export class UnchangedTimer {
  readonly #clock: Clock;
  readonly #observed = new Map<string, { value: string; at: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  unchangedMs(id: string, value: string): number {
    const now = this.#clock.uptimeMs();
    const observed = this.#observed.get(id);
    if (observed?.value === value) return now - observed.at;
    this.#observed.set(id, { value, at: now });
    return 0;
  }

  forget(id: string): void {
    this.#observed.delete(id);
  }
}
