import { type Key, type Kind, type KubeObject, keyOf } from "../../api/meta.ts";
import { EVERY_WORKSPACE, WORKSPACE_ANNOTATION } from "../../api/workspaces.ts";
import { type Api, ApiError, isApiError, type Scope, type WatchEvent } from "./api.ts";
import type { Transport } from "./transport.ts";

/** The server ends each watch after this long, so a watch that sends nothing for longer has stalled. */
const WATCH_SECONDS = 18;
const PAGE_SIZE = 500;
/** A list that fails starts again from its first page, so one that is under way waits longer for a busy server. */
const LATER_PAGE_MS = 60_000;
const MOST_EVENT_LENGTH = 16 * 2 ** 20;

interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export function collectionPath(kind: Omit<Kind<KubeObject>, "kind">, { workspace, namespace }: Scope): string {
  return [
    workspace ? `/clusters/${encodeURIComponent(workspace)}` : "",
    kind.apiVersion === "v1" ? "/api/v1" : `/apis/${kind.apiVersion}`,
    kind.namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "",
    `/${kind.plural}`,
  ].join("");
}

function objectPath(kind: Kind<KubeObject>, key: Key): string {
  if (!key.name) throw new Error(`a ${kind.kind} needs a name`);
  return `${collectionPath(kind, key)}/${encodeURIComponent(key.name)}`;
}

function queryPath(kind: Kind<KubeObject>, scope: Scope, parameters: Record<string, string>): string {
  const query = new URLSearchParams(parameters);
  const fields = [
    ...(scope.name ? [`metadata.name=${scope.name}`] : []),
    ...(scope.exceptNamespace ? [`metadata.namespace!=${scope.exceptNamespace}`] : []),
  ];
  if (fields.length > 0) query.set("fieldSelector", fields.join(","));
  if (scope.labels) {
    const terms = Object.entries(scope.labels).map(([label, value]) => (value === true ? label : `${label}=${value}`));
    query.set("labelSelector", terms.join(","));
  }
  return `${collectionPath(kind, scope)}?${query}`;
}

/** Lists leave the kind off built-in objects, and managed fields would double a cache's memory. */
function received<T extends KubeObject>(kind: Kind<T>, asked: string | undefined, object: T): T {
  const workspace = asked === EVERY_WORKSPACE ? object.metadata.annotations?.[WORKSPACE_ANNOTATION] : asked;
  const { managedFields: _, ...metadata } = object.metadata as T["metadata"] & { managedFields?: unknown };
  return { ...object, apiVersion: kind.apiVersion, kind: kind.kind, metadata, ...(workspace && { workspace }) };
}

export function createHttpApi(transport: Transport): Api {
  return {
    async get(kind, key) {
      try {
        return received(kind, key.workspace, await transport.json({ path: objectPath(kind, key) }));
      } catch (error) {
        if (isApiError(error, "NotFound")) return undefined;
        throw error;
      }
    },

    async list<T extends KubeObject>(kind: Kind<T>, scope: Scope = {}) {
      const items: T[] = [];
      for (let token = ""; ; ) {
        const path = queryPath(kind, scope, { limit: String(PAGE_SIZE), continue: token });
        const page = await transport.json<Page<T>>({ path, silenceLimitMs: token ? LATER_PAGE_MS : undefined });
        items.push(...page.items.map((item) => received(kind, scope.workspace, item)));
        if (!page.metadata.continue) return { items, resourceVersion: page.metadata.resourceVersion };
        token = page.metadata.continue;
      }
    },

    async watch<T extends KubeObject>(
      kind: Kind<T>,
      scope: Scope,
      resourceVersion: string,
      onEvent: (event: WatchEvent<T>) => void,
      signal: AbortSignal,
    ) {
      const timeoutSeconds = String(WATCH_SECONDS);
      const path = queryPath(kind, scope, { watch: "1", allowWatchBookmarks: "1", resourceVersion, timeoutSeconds });
      const response = await transport.open({ path, signal, silenceLimitMs: (WATCH_SECONDS + 4) * 1000 });
      let rest = "";
      for await (const chunk of response.setEncoding("utf8")) {
        const lines = (rest + chunk).split("\n");
        rest = lines.pop() ?? "";
        if (rest.length > MOST_EVENT_LENGTH) throw new Error("a watch event is too long");
        for (const line of lines) {
          const { type, object } = JSON.parse(line);
          if (type === "ERROR") throw new ApiError(object.code, object.reason, object.message);
          onEvent({ type, object: received(kind, scope.workspace, object) });
        }
      }
    },

    async create(kind, draft) {
      const { workspace, ...fields } = draft as typeof draft & { workspace?: string };
      const path = collectionPath(kind, { workspace, namespace: draft.metadata.namespace });
      const body = { apiVersion: kind.apiVersion, kind: kind.kind, ...fields };
      return received(
        kind,
        workspace,
        await transport.json({ method: "POST", path: `${path}?fieldValidation=Strict`, body }),
      );
    },

    async patch(kind, key, body) {
      const call = { method: "PATCH", path: objectPath(kind, key), body, contentType: "application/merge-patch+json" };
      return received(kind, key.workspace, await transport.json(call));
    },

    async replaceStatus(kind, object) {
      const { workspace, ...body } = object;
      const path = `${objectPath(kind, keyOf(object))}/status`;
      return received(kind, workspace, await transport.json({ method: "PUT", path, body }));
    },

    async delete(kind, object) {
      const body = { preconditions: { uid: object.metadata.uid }, propagationPolicy: "Background" };
      try {
        await transport.json({ method: "DELETE", path: objectPath(kind, keyOf(object)), body });
      } catch (error) {
        // A conflict means that the name now belongs to another object.
        if (!isApiError(error, "NotFound", "Conflict")) throw error;
      }
    },
  };
}
