import { readFileSync } from "node:fs";
import { uptime } from "node:os";

export interface Clock {
  /** Wall time in milliseconds. It can jump, so it is for display and never for a deadline. */
  now(): number;
  /** Milliseconds since this machine booted. It never jumps, and all of its processes agree on it. */
  uptimeMs(): number;
  bootID(): string;
  /** Calls back once after `ms`. Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;
let bootID: string | undefined;

export const systemClock: Clock = {
  now: () => Date.now(),
  uptimeMs: () => Math.round(uptime() * 1000),
  bootID: () => {
    bootID ??= readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
    return bootID;
  },
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms`, or at once when `signal` aborts. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    signal?.addEventListener("abort", finish);
  });
}

/** Doubles from `firstMs` with each failure, up to `maxMs`. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** Math.max(0, failures - 1));
}

export const YEAR_SECONDS = 365 * 86_400;
