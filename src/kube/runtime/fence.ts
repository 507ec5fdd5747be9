import type { Api } from "../client/api.ts";

/** Makes a write only while this process may, and otherwise rejects. */
export type Fence = <T>(write: () => Promise<T>) => Promise<T>;

export function fenceApi(api: Api, fence: Fence): Api {
  return {
    shards: api.shards,
    get: (kind, key) => api.get(kind, key),
    list: (kind, scope) => api.list(kind, scope),
    watch: (...args) => api.watch(...args),
    create: (kind, draft) => fence(() => api.create(kind, draft)),
    patch: (kind, key, patch) => fence(() => api.patch(kind, key, patch)),
    replaceStatus: (kind, object) => fence(() => api.replaceStatus(kind, object)),
    delete: (kind, object) => fence(() => api.delete(kind, object)),
  };
}
