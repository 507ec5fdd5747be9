// docs/gateway.md lists these.
export const LIMITS = {
  jsonBytes: 4 * 2 ** 20,
  uploadBytes: 16 * 2 ** 30,
  filesPerUpload: 1000,
  /** A sandbox's metadata and variables, which its VM holds as an annotation. */
  recordBytes: 128 * 2 ** 10,
  listedEntries: 100_000,
  timeoutSeconds: 30 * 86_400,
  forks: 100,
  /** For each API key. */
  requestsAtOnce: 2000,
  requestsPerSecond: 500,
  /** For each client address. */
  failuresPerSecond: 20,
  watchersPerSandbox: 64,
  eventsPerWatcher: 10_000,
};

/** A bucket holds this many seconds of its rate. */
const BURST_SECONDS = 10;
const MOST_BUCKETS = 10_000;

/** Token buckets, by any name. */
export class RateLimiter {
  readonly #perSecond: number;
  readonly #buckets = new Map<string, { tokens: number; atMs: number }>();

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
  }

  isExhausted(name: string): boolean {
    return this.#tokens(name) < 1;
  }

  /** False if there was no token to take. */
  take(name: string): boolean {
    const tokens = this.#tokens(name);
    if (tokens < 1) return false;
    if (this.#buckets.size >= MOST_BUCKETS) this.#buckets.clear();
    this.#buckets.set(name, { tokens: tokens - 1, atMs: performance.now() });
    return true;
  }

  #tokens(name: string): number {
    const most = this.#perSecond * BURST_SECONDS;
    const bucket = this.#buckets.get(name);
    return bucket ? Math.min(most, bucket.tokens + ((performance.now() - bucket.atMs) / 1000) * this.#perSecond) : most;
  }
}
