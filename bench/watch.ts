import type { Kind, KubeObject } from "../src/api/meta.ts";
import { follow } from "../src/client/wait.ts";
import type { Api, Scope } from "../src/kube/client/api.ts";

/** Resolves once it is watching. A watch, unlike polling, takes no CPU from what is being timed. */
export async function watchFor<T extends KubeObject>(
  api: Api,
  kind: Kind<T>,
  check: (object: T) => unknown,
  scope: Scope = {},
) {
  const abort = new AbortController();
  const cache = follow(api, kind, scope, abort.signal);
  await cache.synced;
  const reached = new Promise<T>((resolve) =>
    cache.onChange((object, _previous, gone) => !gone && check(object) && resolve(object)),
  );
  return { reached: reached.finally(() => abort.abort()) };
}
