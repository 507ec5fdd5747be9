import { backoffMs, type Clock } from "../system/clock.ts";

export interface QueueOptions {
  clock: Clock;
  signal: AbortSignal;
  concurrency: number;
  /** Resolves to how soon the key wants another turn, if it does. A rejection is retried with backoff. */
  work(key: string): Promise<number | undefined>;
}

const FIRST_RETRY_MS = 20;
const LONGEST_RETRY_MS = 15_000;

/** Works on several keys at once, and on each key one turn at a time. */
export class WorkQueue {
  readonly #options: QueueOptions;
  readonly #waiting = new Set<string>();
  readonly #active = new Set<string>();
  /** Keys that were added during their turn. */
  readonly #again = new Set<string>();
  readonly #timers = new Map<string, () => void>();
  readonly #failures = new Map<string, number>();

  constructor(options: QueueOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => {
      for (const cancel of this.#timers.values()) cancel();
    });
  }

  add(key: string): void {
    (this.#active.has(key) ? this.#again : this.#waiting).add(key);
    // Deferred, so that no turn begins while a cache is halfway through a change.
    queueMicrotask(() => this.#fill());
  }

  #fill(): void {
    const { concurrency, signal } = this.#options;
    for (const key of this.#waiting) {
      if (signal.aborted || this.#active.size >= concurrency) return;
      this.#waiting.delete(key);
      void this.#turn(key);
    }
  }

  async #turn(key: string): Promise<void> {
    const { clock, signal, work } = this.#options;
    this.#active.add(key);
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    let delayMs: number | undefined;
    try {
      delayMs = await work(key);
      this.#failures.delete(key);
    } catch {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      delayMs = backoffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    }
    this.#active.delete(key);
    if (this.#again.delete(key)) this.#waiting.add(key);
    else if (delayMs !== undefined && !signal.aborted)
      this.#timers.set(
        key,
        clock.after(delayMs, () => this.add(key)),
      );
    this.#fill();
  }
}
