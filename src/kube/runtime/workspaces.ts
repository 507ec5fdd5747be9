// One Api over a kcp workspace and every workspace that binds its export. A key's workspace picks the endpoint.

import { ResourceQuotas, Secrets } from "../../api/kinds.ts";
import { USERS_READ, USERS_WRITE } from "../../api/manifests/access.ts";
import { type Kind, type KubeObject, keyFor, keyOf, keyText } from "../../api/meta.ts";
import { ApiBindings, type Claim, EndpointSlices, EVERY_WORKSPACE, EXPORT_NAME } from "../../api/workspaces.ts";
import { type Api, isApiError, type Listing, type Scope, type Shards, UnknownWorkspace } from "../client/api.ts";
import { createHttpApi } from "../client/http-api.ts";
import type { Connection } from "../client/kubeconfig.ts";
import { createTransport } from "../client/transport.ts";
import { Cache } from "./cache.ts";
import type { Runtime } from "./runtime.ts";
import { monitorShards } from "./shard-monitor.ts";

const SERVED = [...USERS_WRITE, ...USERS_READ, Secrets.plural, ResourceQuotas.plural];

/** Resolves once the export's endpoints are known. */
export async function withWorkspaces(runtime: Runtime, connection: Connection): Promise<Runtime> {
  const slices = new Cache(runtime, EndpointSlices, { name: EXPORT_NAME });
  await slices.synced;
  const urls = (): string[] => slices.get(keyFor(EXPORT_NAME))?.status?.endpoints?.map(({ url }) => url) ?? [];
  const open = (server: string): Api => {
    const sameHost = new URL(server).host === new URL(connection.server).host;
    return createHttpApi(
      createTransport({ ...connection, server, serverName: sameHost ? connection.serverName : undefined }),
    );
  };
  const listeners = new Set<(shards: string[]) => void>();
  slices.onChange(() => {
    runtime.log.info({ endpoints: urls() }, "serving workspaces");
    for (const listener of listeners) listener(urls());
  });
  const follow: Shards["follow"] = (listener, signal) => {
    listeners.add(listener);
    signal.addEventListener("abort", () => listeners.delete(listener));
    listener(urls());
  };
  return { ...runtime, api: routedApi(runtime, { urls, open, follow }) };
}

export interface Endpoints {
  urls(): string[];
  open(url: string): Api;
  follow: Shards["follow"];
}

export function routedApi(runtime: Runtime, { urls, open, follow }: Endpoints): Api {
  const own = runtime.api;
  const serves = ({ plural }: Kind<KubeObject>): boolean => SERVED.includes(plural);
  /** Each workspace's endpoint, filled in as objects are read. A workspace never changes its shard. */
  const homes = new Map<string, string>();
  const opened = new Map<string, Api>();
  function connect(shard: string): Api {
    const api = opened.get(shard) ?? open(shard);
    opened.set(shard, api);
    return api;
  }
  const { isAway, unreachable } = monitorShards(runtime, follow, (shard) =>
    connect(shard).list(ApiBindings, { workspace: EVERY_WORKSPACE, name: "-" }),
  );
  function at(shard: string): Api {
    if (isAway(shard)) throw new UnknownWorkspace(`the shard at ${shard} is away`);
    return connect(shard);
  }

  async function listShard<T extends KubeObject>(shard: string, kind: Kind<T>, scope?: Scope): Promise<Listing<T>> {
    const listing = await at(shard).list(kind, { ...scope, workspace: EVERY_WORKSPACE });
    for (const { workspace = "" } of listing.items) homes.set(workspace, shard);
    return listing;
  }

  /** A workspace that can't be found is not an empty one: its shard may be away, or it may bind again. */
  async function into(workspace: string | undefined): Promise<Api> {
    if (!workspace) return own;
    if (!homes.has(workspace)) await Promise.allSettled(urls().map((url) => listShard(url, ApiBindings)));
    const shard = homes.get(workspace);
    if (!shard) throw new UnknownWorkspace(`no endpoint of the export serves workspace ${workspace}`);
    return at(shard);
  }

  /**
   * Whether a read failed because the tenant's binding keeps its Secrets from hearth. They then count as absent, as if it
   * had deleted them. Otherwise a tenant could keep its guests from being stopped, and its workspace from being
   * deleted.
   */
  async function isWithheld(
    kind: Kind<KubeObject>,
    workspace: string | undefined,
    verb: string,
    error: unknown,
  ): Promise<boolean> {
    if (!workspace || kind.plural !== Secrets.plural || !isApiError(error, "Forbidden")) return false;
    const { items } = await (await into(workspace)).list(ApiBindings, { workspace });
    const allows = ({ resource, state, verbs }: Claim): boolean =>
      resource === Secrets.plural && state === "Accepted" && verbs.some((each) => each === verb || each === "*");
    return items.length > 0 && !items.some(({ spec }) => spec.permissionClaims?.some(allows));
  }

  return {
    shards: { serves, follow, unreachable, of: ({ workspace }) => (workspace ? homes.get(workspace) : undefined) },
    async get(kind, key) {
      const api = await into(key.workspace);
      return api.get(kind, key).catch(async (error) => {
        if (await isWithheld(kind, key.workspace, "get", error)) return undefined;
        if (api === own || kind.plural === Secrets.plural || !isApiError(error, "Forbidden")) throw error;
        // The workspace is gone or unbound. Its shard can still say that it holds no such object.
        const { items } = await api.list(kind, { workspace: EVERY_WORKSPACE, name: key.name });
        if (items.some((item) => keyText(keyOf(item)) === keyText(key))) throw error;
        return undefined;
      });
    },
    create: async (kind, draft) => (await into((draft as { workspace?: string }).workspace)).create(kind, draft),
    patch: async (kind, key, patch) => (await into(key.workspace)).patch(kind, key, patch),
    replaceStatus: async (kind, object) => (await into(object.workspace)).replaceStatus(kind, object),
    delete: async (kind, object) => (await into(object.workspace)).delete(kind, object),

    async list(kind, scope = {}) {
      const { shard, workspace, namespace } = scope;
      if (shard) return listShard(shard, kind, scope);
      const first = await (await into(workspace)).list(kind, scope).catch(async (error) => {
        if (await isWithheld(kind, workspace, "list", error)) return { items: [], resourceVersion: "" };
        throw error;
      });
      if (shard === "" || workspace || namespace || !serves(kind)) return first;
      const others = await Promise.all(urls().map((url) => listShard(url, kind, scope)));
      return { ...first, items: [first, ...others].flatMap(({ items }) => items) };
    },

    async watch(kind, scope, resourceVersion, onEvent, signal) {
      const { shard } = scope;
      if (!shard) return (await into(scope.workspace)).watch(kind, scope, resourceVersion, onEvent, signal);
      const note: typeof onEvent = (event) => {
        homes.set(event.object.workspace ?? "", shard);
        onEvent(event);
      };
      return at(shard).watch(kind, { ...scope, workspace: EVERY_WORKSPACE }, resourceVersion, note, signal);
    },
  };
}
