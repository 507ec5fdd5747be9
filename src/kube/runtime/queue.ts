import { backoffMs, type Clock } from "../../system/clock.ts";

export interface QueueOptions {
  clock: Clock;
  signal: AbortSignal;
  concurrency: number;
  /** Groups are served round-robin, so that many keys in one hold up no other. By default all keys are in one. */
  groupOf?(key: string): string;
  /** Resolves to how soon the key should be reconciled again, if at all. A rejection is retried with backoff. */
  work(key: string): Promise<number | undefined>;
}

const FIRST_RETRY_MS = 20;
const LONGEST_RETRY_MS = 15_000;
/** Reconciles that only read caches never leave the microtask queue, and thousands in a row would let a Lease lapse. */
const RECONCILES_BETWEEN_PAUSES = 64;
/**
 * While other keys wait, new keys get one reconcile in this many. An object needs fewer than that to converge, so no
 * backlog builds up.
 */
const NEW_KEYS_SHARE = 16;

interface Group {
  waiting: Set<string>;
  /**
   * The keys of new objects. They have lower priority, so that a burst of them delays neither existing objects nor
   * those already begun.
   */
  fresh: Set<string>;
  served: number;
}

/** Works on several keys at once, but never on the same key twice at once. */
export class WorkQueue {
  readonly #options: QueueOptions;
  /** The groups that have waiting keys, the next to be served first. */
  readonly #groups = new Map<string, Group>();
  readonly #active = new Set<string>();
  /** Keys that were added while they were being reconciled. */
  readonly #again = new Set<string>();
  readonly #timers = new Map<string, () => void>();
  readonly #failures = new Map<string, number>();
  #reconcilesLeft = RECONCILES_BETWEEN_PAUSES;

  constructor(options: QueueOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => {
      for (const cancel of this.#timers.values()) cancel();
    });
  }

  add(key: string, { isNew = false } = {}): void {
    if (this.#active.has(key)) this.#again.add(key);
    else this.#enqueue(key, { isNew });
    // Deferred, so that no reconcile begins while a cache is halfway through a change.
    queueMicrotask(() => this.#fill());
  }

  #enqueue(key: string, { isNew }: { isNew: boolean }): void {
    const name = this.#options.groupOf?.(key) ?? "";
    const group = this.#groups.get(name) ?? { waiting: new Set(), fresh: new Set(), served: 0 };
    this.#groups.set(name, group);
    (isNew && !group.waiting.has(key) ? group.fresh : group.waiting).add(key);
  }

  #dequeue(): string | undefined {
    const [first] = this.#groups;
    if (!first) return undefined;
    const [name, group] = first;
    const { waiting, fresh } = group;
    const takesNewKey = waiting.size === 0 || (++group.served % NEW_KEYS_SHARE === 0 && fresh.size > 0);
    const [key = ""] = takesNewKey ? fresh : waiting;
    waiting.delete(key);
    fresh.delete(key);
    this.#groups.delete(name);
    if (waiting.size + fresh.size > 0) this.#groups.set(name, group);
    return key;
  }

  #fill(): void {
    const { clock, concurrency, signal } = this.#options;
    while (!signal.aborted && this.#active.size < concurrency && this.#reconcilesLeft > 0) {
      const key = this.#dequeue();
      if (key === undefined) return;
      if (--this.#reconcilesLeft === 0) clock.after(0, () => this.#resume());
      void this.#process(key);
    }
  }

  #resume(): void {
    this.#reconcilesLeft = RECONCILES_BETWEEN_PAUSES;
    this.#fill();
  }

  async #process(key: string): Promise<void> {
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
    if (this.#again.delete(key)) this.#enqueue(key, { isNew: false });
    else if (delayMs !== undefined && !signal.aborted)
      this.#timers.set(
        key,
        clock.after(delayMs, () => this.add(key)),
      );
    this.#fill();
  }
}
