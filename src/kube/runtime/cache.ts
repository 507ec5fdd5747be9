import { type Key, type Kind, type KubeObject, keyOf, keyText } from "../../api/meta.ts";
import { backoffMs, sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import type { Listing, Scope, Shards, WatchEvent } from "../client/api.ts";
import { childScope, type Runtime } from "./runtime.ts";

/** `object` is the last observed state, also when `gone`. */
export type Listener<T> = (object: T, previous: T | undefined, gone: boolean) => void;

export type ValuesOf<T> = (object: T) => (string | undefined)[];

/** Looks up the objects that have a value, the least recently changed first. */
export interface Index<T> {
  (value: string): T[];
  count(value: string): number;
}

/** Most values belong to one object, and a Set for each would outweigh it. */
type Entries<T> = Map<string, T | Set<T>>;

/**
 * A local copy of some objects, kept by list and watch. It can be stale, so what it lacks may still
 * exist. It keeps its contents while the server is unreachable.
 */
export class Cache<T extends KubeObject> {
  readonly kind: Kind<T>;
  /** Resolves once the first list has been read. */
  readonly synced: Promise<void>;
  readonly #objects = new Map<string, T>();
  readonly #listeners: Listener<T>[] = [];
  readonly #indexes = new Map<ValuesOf<T>, Entries<T>>();
  /** How far each source has been read. The server itself is "", and on kcp each shard is another. */
  readonly #versions = new Map<string, string>();
  readonly #shards?: Shards;

  constructor(runtime: Runtime, kind: Kind<T>, scope: Scope = {}) {
    this.kind = kind;
    this.#shards = runtime.api.shards?.serves(kind) && !scope.namespace ? runtime.api.shards : undefined;
    const follow = (shard: string, signal = runtime.signal): Promise<void> =>
      new Promise((resolve) => {
        if (shard) signal.addEventListener("abort", () => resolve());
        void this.#follow({ ...runtime, signal }, this.#shards ? { ...scope, shard } : scope, resolve);
      });
    this.synced = Promise.all([follow(""), ...this.#followShards(runtime, follow)]).then(() => {});
  }

  get(key: Key): T | undefined {
    return this.#objects.get(keyText(key));
  }

  withUID(uid: string): T | undefined {
    return this.index(byUID)(uid)[0];
  }

  get size(): number {
    return this.#objects.size;
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  onChange(listener: Listener<T>): void {
    this.#listeners.push(listener);
  }

  /** For running totals: tells of each object that is held, and then of each change. Undefined stands for none. */
  track(listener: (before: T | undefined, after: T | undefined) => void): void {
    for (const object of this.#objects.values()) listener(undefined, object);
    this.onChange((object, previous, gone) => listener(previous, gone ? undefined : object));
  }

  /** Indexes the objects by the values that `valuesOf` gives. Callers that pass the same function share one index. */
  index(valuesOf: ValuesOf<T>): Index<T> {
    const entries: Entries<T> = this.#indexes.get(valuesOf) ?? new Map();
    if (!this.#indexes.has(valuesOf)) {
      this.#indexes.set(valuesOf, entries);
      for (const object of this.#objects.values()) enter(entries, valuesOf(object), object);
    }
    const lookUp = (value: string): T[] => {
      const entry = entries.get(value);
      return entry instanceof Set ? [...entry] : entry ? [entry] : [];
    };
    const count = (value: string): number => {
      const entry = entries.get(value);
      return entry instanceof Set ? entry.size : entry ? 1 : 0;
    };
    return Object.assign(lookUp, { count });
  }

  /** Stores the object that a write returned, unless the watch is already past that version. */
  offer(object: T): void {
    const version = this.#versions.get(this.#shardOf(object));
    if (version && isNewer(object.metadata.resourceVersion, version)) this.#put(object);
  }

  #shardOf(object: T): string {
    return this.#shards?.of(object) ?? "";
  }

  /** Returns a promise for the first list of each current shard. When a shard goes, its objects are dropped. */
  #followShards({ signal }: Runtime, follow: (shard: string, signal: AbortSignal) => Promise<void>): Promise<void>[] {
    const followed = new Map<string, { synced: Promise<void>; end(): void }>();
    this.#shards?.follow((shards) => {
      for (const [shard, { end }] of followed) {
        if (shards.includes(shard)) continue;
        end();
        followed.delete(shard);
        this.#versions.delete(shard);
        for (const object of this.#objects.values()) {
          if (this.#shardOf(object) === shard) this.#drop(object, object.metadata.resourceVersion);
        }
      }
      for (const shard of shards.filter((each) => !followed.has(each))) {
        const scope = childScope(signal);
        followed.set(shard, { synced: follow(shard, scope.signal), end: scope.end });
      }
    }, signal);
    return [...followed.values()].map(({ synced }) => synced);
  }

  async #follow({ api, clock, log, signal }: Runtime, scope: Scope, onSynced: () => void): Promise<void> {
    const { shard = "" } = scope;
    let failures = 0;
    while (!signal.aborted) {
      try {
        const listing = await api.list(this.kind, scope);
        if (shard && signal.aborted) return;
        this.#replace(shard, listing);
        onSynced();
        while (!signal.aborted) {
          const openedAt = clock.uptimeMs();
          const since = this.#versions.get(shard) ?? "";
          await api.watch(this.kind, scope, since, (event) => this.#apply(shard, event), signal);
          if (clock.uptimeMs() - openedAt < 1000) await sleep(clock, 500, signal);
          failures = 0;
        }
      } catch (error) {
        if (signal.aborted) return;
        if (++failures === 1)
          log.warn({ kind: this.kind.kind, shard: scope.shard, cause: messageOf(error) }, "watch broke");
        await sleep(clock, backoffMs(failures, 100, 2000), signal);
      }
    }
  }

  #replace(shard: string, { items, resourceVersion }: Listing<T>): void {
    this.#versions.set(shard, resourceVersion);
    const listed = new Set(items.map((item) => keyText(keyOf(item))));
    for (const [key, object] of this.#objects) {
      if (!listed.has(key) && this.#shardOf(object) === shard) this.#drop(object, resourceVersion);
    }
    for (const item of items) this.#put(item);
  }

  #apply(shard: string, { type, object }: WatchEvent<T>): void {
    const { resourceVersion } = object.metadata;
    this.#versions.set(shard, resourceVersion);
    if (type === "DELETED") this.#drop(object, resourceVersion);
    else if (type !== "BOOKMARK") this.#put(object);
  }

  #put(object: T): void {
    const previous = this.get(keyOf(object));
    if (previous && !isNewer(object.metadata.resourceVersion, previous.metadata.resourceVersion)) return;
    if (previous) this.#unindex(previous);
    this.#objects.set(keyText(keyOf(object)), object);
    for (const [valuesOf, entries] of this.#indexes) enter(entries, valuesOf(object), object);
    for (const listener of this.#listeners) listener(object, previous, false);
  }

  #drop(object: T, asOf: string): void {
    const previous = this.get(keyOf(object));
    if (!previous || isNewer(previous.metadata.resourceVersion, asOf)) return;
    this.#unindex(previous);
    this.#objects.delete(keyText(keyOf(object)));
    for (const listener of this.#listeners) listener(object, previous, true);
  }

  #unindex(object: T): void {
    for (const [valuesOf, entries] of this.#indexes) withdraw(entries, valuesOf(object), object);
  }
}

const byUID: ValuesOf<KubeObject> = ({ metadata }) => [metadata.uid];

function enter<T>(entries: Entries<T>, values: (string | undefined)[], object: T): void {
  for (const value of values) {
    if (value === undefined) continue;
    const entry = entries.get(value);
    if (entry instanceof Set) entry.add(object);
    else entries.set(value, entry ? new Set([entry, object]) : object);
  }
}

function withdraw<T>(entries: Entries<T>, values: (string | undefined)[], object: T): void {
  for (const value of values) {
    if (value === undefined) continue;
    const entry = entries.get(value);
    if (entry === object || (entry instanceof Set && entry.delete(object) && entry.size === 0)) entries.delete(value);
  }
}

/** Resource versions of one kind, on one shard, are decimal integers that only grow. */
function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}
