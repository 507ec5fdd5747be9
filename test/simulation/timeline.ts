import type { Clock } from "../../src/system/clock.ts";

interface Timer {
  at: number;
  callback?: () => void;
}

/** True time. It moves only when it is stepped, and runs one callback at a time. */
export class Timeline {
  now = 0;
  /** The latest first, so that the next to run comes off the end. */
  readonly #timers: Timer[] = [];

  after(ms: number, callback: () => void): () => void {
    const timer: Timer = { at: this.now + Math.max(0, Math.ceil(ms)), callback };
    const timers = this.#timers;
    let index = timers.length;
    for (; index > 0 && timers[index - 1].at <= timer.at; index--) timers[index] = timers[index - 1];
    timers[index] = timer;
    return () => {
      timer.callback = undefined;
    };
  }

  /** Runs timers in order until `done`, and lets every promise that can settle do so between two of them. */
  async runUntil(done: () => boolean): Promise<void> {
    for (await drained(); !done(); await drained()) {
      let timer = this.#timers.pop();
      while (timer && !timer.callback) timer = this.#timers.pop();
      if (!timer) throw new Error("nothing is left to happen");
      this.now = timer.at;
      timer.callback?.();
    }
  }

  /** Runs everything that is due within `ms`. */
  async advance(ms: number): Promise<void> {
    const end = this.now + ms;
    this.after(ms, () => {});
    await this.runUntil(() => (this.#timers.findLast(({ callback }) => callback)?.at ?? end + 1) > end);
  }
}

/** A tick that is asked for from a microtask comes only once no microtask is left. */
function drained(): Promise<void> {
  return new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));
}

export const EPOCH_MS = Date.UTC(2030, 0, 1);

/** One machine's clocks. */
export class SteppedClock implements Clock {
  /** How far its wall clock is from the truth. */
  skewMs = 0;
  readonly #timeline: Timeline;
  readonly #machine: string;
  #boots = 1;
  #bootedAt: number;

  constructor(timeline: Timeline, machine = "machine", uptimeMs = 0) {
    this.#timeline = timeline;
    this.#machine = machine;
    this.#bootedAt = timeline.now - uptimeMs;
  }

  now = () => EPOCH_MS + this.#timeline.now + this.skewMs;
  uptimeMs = () => this.#timeline.now - this.#bootedAt;
  bootID = () => `${this.#machine}-boot-${this.#boots}`;
  after = (ms: number, callback: () => void) => this.#timeline.after(ms, callback);

  reboot(): void {
    this.#boots++;
    this.#bootedAt = this.#timeline.now;
  }
}
