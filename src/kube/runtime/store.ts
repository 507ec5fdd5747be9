import type { Key, Kind, KubeObject } from "../../api/meta.ts";
import type { Api, Scope } from "../client/api.ts";
import { Cache } from "./cache.ts";
import type { Runtime } from "./runtime.ts";

/** A runtime whose own writes show in its caches at once, without waiting for the watch. */
export interface Store extends Runtime {
  /** Starts the cache of a kind. Whatever this process writes of that kind must lie in `scope`. */
  cache<T extends KubeObject>(kind: Kind<T>, scope?: Scope): Cache<T>;
  synced(): Promise<void>;
}

export function createStore(runtime: Runtime): Store {
  const caches = new Map<string, Cache<KubeObject>>();
  const remember = <T extends KubeObject>(object: T): T => {
    caches.get(object.kind)?.offer(object);
    return object;
  };
  const api: Api = {
    shards: runtime.api.shards,
    get: (kind, key) => runtime.api.get(kind, key),
    list: (kind, scope) => runtime.api.list(kind, scope),
    watch: (...args) => runtime.api.watch(...args),
    create: (kind, draft) => runtime.api.create(kind, draft).then(remember),
    patch: (kind, key, patch) => runtime.api.patch(kind, key, patch).then(remember),
    replaceStatus: (kind, object) => runtime.api.replaceStatus(kind, object).then(remember),
    delete: (kind, object) => runtime.api.delete(kind, object),
  };
  return {
    ...runtime,
    api,
    cache<T extends KubeObject>(kind: Kind<T>, scope?: Scope) {
      const cache = new Cache(runtime, kind, scope);
      caches.set(kind.kind, cache as unknown as Cache<KubeObject>);
      return cache;
    },
    synced: async () => void (await Promise.all([...caches.values()].map((cache) => cache.synced))),
  };
}

/** Reads from the cache, and believes an absence only once the server has confirmed it. */
export async function getConfirmed<T extends KubeObject>(api: Api, cache: Cache<T>, key: Key): Promise<T | undefined> {
  return cache.get(key) ?? (await api.get(cache.kind, key));
}
