import { type Key, type Kind, type KubeObject, keyOf, keyText } from "../api/meta.ts";
import { backoffMs, sleep } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import type { Scope, WatchEvent } from "./api.ts";
import type { Runtime } from "./runtime.ts";

/** `object` is the last state seen, also when `gone`. */
export type Listener<T> = (object: T, previous: T | undefined, gone: boolean) => void;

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
  readonly #indexes: { valuesOf: (object: T) => string[]; entries: Map<string, Set<T>> }[] = [];
  #version = "";

  constructor(runtime: Runtime, kind: Kind<T>, scope: Scope = {}) {
    this.kind = kind;
    this.synced = new Promise((resolve) => void this.#follow(runtime, scope, resolve));
  }

  get(key: Key): T | undefined {
    return this.#objects.get(keyText(key));
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  onChange(listener: Listener<T>): void {
    this.#listeners.push(listener);
  }

  /** Returns a look-up of the objects for which `valuesOf` gives a value. */
  index(valuesOf: (object: T) => (string | undefined)[]): (value: string) => T[] {
    const entries = new Map<string, Set<T>>();
    const index = { entries, valuesOf: (object: T) => valuesOf(object).filter((value) => value !== undefined) };
    this.#indexes.push(index);
    for (const object of this.#objects.values()) addToIndex(index.valuesOf(object), entries, object);
    return (value) => [...(entries.get(value) ?? [])];
  }

  /** Takes in the answer to a write, unless the watch has already passed it. */
  offer(object: T): void {
    if (this.#version && isNewer(object.metadata.resourceVersion, this.#version)) this.#put(object);
  }

  async #follow({ api, clock, log, signal }: Runtime, scope: Scope, onSynced: () => void): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      try {
        this.#replace(await api.list(this.kind, scope));
        onSynced();
        while (!signal.aborted) {
          const openedAt = clock.uptimeMs();
          await api.watch(this.kind, scope, this.#version, (event) => this.#apply(event), signal);
          if (clock.uptimeMs() - openedAt < 1000) await sleep(clock, 500, signal);
          failures = 0;
        }
      } catch (error) {
        if (signal.aborted) return;
        if (++failures === 1) log.warn({ kind: this.kind.kind, cause: messageOf(error) }, "watch broke");
        await sleep(clock, backoffMs(failures, 100, 2000), signal);
      }
    }
  }

  #replace({ items, resourceVersion }: { items: T[]; resourceVersion: string }): void {
    this.#version = resourceVersion;
    const listed = new Set(items.map((item) => keyText(keyOf(item))));
    for (const [key, object] of this.#objects) if (!listed.has(key)) this.#drop(object, resourceVersion);
    for (const item of items) this.#put(item);
  }

  #apply({ type, object }: WatchEvent<T>): void {
    this.#version = object.metadata.resourceVersion;
    if (type === "DELETED") this.#drop(object, this.#version);
    else if (type !== "BOOKMARK") this.#put(object);
  }

  #put(object: T): void {
    const previous = this.get(keyOf(object));
    if (previous && !isNewer(object.metadata.resourceVersion, previous.metadata.resourceVersion)) return;
    if (previous) this.#unindex(previous);
    this.#objects.set(keyText(keyOf(object)), object);
    for (const { valuesOf, entries } of this.#indexes) addToIndex(valuesOf(object), entries, object);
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
    for (const { valuesOf, entries } of this.#indexes) {
      for (const value of valuesOf(object)) {
        entries.get(value)?.delete(object);
        if (entries.get(value)?.size === 0) entries.delete(value);
      }
    }
  }
}

function addToIndex<T>(values: string[], entries: Map<string, Set<T>>, object: T): void {
  for (const value of values) entries.set(value, (entries.get(value) ?? new Set<T>()).add(object));
}

/** Resource versions of one kind are decimal integers that only grow. */
function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}
