import { type Kind, type KubeObject, keyOf } from "../api/meta.ts";
import type { Api, Scope } from "../kube/client/api.ts";
import { Cache } from "../kube/runtime/cache.ts";
import { systemClock } from "../system/clock.ts";

const QUIET = { info() {}, warn() {} };

/** A cache that is kept until `signal` aborts. */
export function follow<T extends KubeObject>(api: Api, kind: Kind<T>, scope: Scope, signal: AbortSignal): Cache<T> {
  return new Cache({ api, clock: systemClock, log: QUIET, signal }, kind, scope);
}

/**
 * Watches an object until `done` is true of it, and rejects with whatever `done` throws. `done` gets
 * undefined once the object is gone. It rides out restarts of the API server.
 */
export function waitFor<T extends KubeObject>(
  api: Api,
  kind: Kind<T>,
  object: T,
  done: (latest: T | undefined) => boolean,
  signal?: AbortSignal,
): Promise<T | undefined> {
  const ended = new AbortController();
  return new Promise<T | undefined>((resolve, reject) => {
    signal?.throwIfAborted();
    if (done(object)) return resolve(object);
    signal?.addEventListener("abort", () => reject(signal.reason), { signal: ended.signal });
    const key = keyOf(object);
    const cache = follow(api, kind, key, ended.signal);
    const check = (): void => {
      const cached = cache.get(key);
      const latest = cached?.metadata.uid === object.metadata.uid ? cached : undefined;
      try {
        if (!ended.signal.aborted && done(latest)) resolve(latest);
      } catch (error) {
        reject(error);
      }
    };
    cache.onChange(check);
    void cache.synced.then(check);
  }).finally(() => ended.abort());
}
