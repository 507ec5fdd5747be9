// Keeps one namespace from filling etcd for all. A namespace that holds more than its share takes no new objects.
import { PolicyBindings } from "../../api/kinds.ts";
import { NOT_MANAGER } from "../../api/manifests/access.ts";
import { namespaceFullPolicy, USERS_KINDS } from "../../api/manifests/guards.ts";
import { type KubeObject, keyFor } from "../../api/meta.ts";
import { apply } from "../../kube/client/apply.ts";
import { collectionPath, createHttpApi } from "../../kube/client/http-api.ts";
import { loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { createTransport, type Transport } from "../../kube/client/transport.ts";
import { startPeriodic } from "../../kube/runtime/periodic.ts";
import type { Runtime } from "../../kube/runtime/runtime.ts";
import type { Home } from "../../system/home.ts";
import { storeQuotaBytes, storeSizeBytes } from "./store.ts";

const NAMESPACE_SHARE = 1 / 8;
const CHECK_EVERY_MS = 1000;
/** Counting reads every object, so it rests this many times as long as it took. */
const REST_FACTOR = 10;
const PAGE_SIZE = 50;

interface Page {
  items: KubeObject[];
  metadata: { continue?: string };
}

export function startNamespaceShares(runtime: Runtime, home: Home): void {
  const shareBytes = storeQuotaBytes() * NAMESPACE_SHARE;
  let refused: string[] | undefined;
  let restsUntilMs = 0;

  startPeriodic(runtime, { name: "namespace shares", firstMs: 0, everyMs: CHECK_EVERY_MS }, async () => {
    const startedAtMs = runtime.clock.uptimeMs();
    if (startedAtMs < restsUntilMs) return;
    const couldExceed = (await storeSizeBytes(home)) > shareBytes;
    if (!couldExceed && refused?.length === 0) return;

    const transport = createTransport(await loadKubeconfig(home.kubeconfig));
    try {
      const usage = couldExceed ? await bytesByNamespace(transport) : new Map<string, number>();
      const over = [...usage].filter(([, bytes]) => bytes > shareBytes).map(([namespace]) => namespace);
      if (over.join() !== refused?.join()) await refuseNewObjects(transport, over);
      refused = over;
    } finally {
      transport.close();
    }
    const now = runtime.clock.uptimeMs();
    restsUntilMs = now + REST_FACTOR * (now - startedAtMs);
  });
}

/** Reads page by page and keeps none, since all objects together may be gigabytes. */
async function bytesByNamespace(transport: Transport): Promise<Map<string, number>> {
  const usage = new Map<string, number>();
  for (const kind of USERS_KINDS) {
    let token = "";
    do {
      const query = new URLSearchParams({ limit: String(PAGE_SIZE), continue: token });
      const page = await transport.json<Page>({ path: `${collectionPath(kind, {})}?${query}` });
      for (const object of page.items) {
        const { namespace } = object.metadata;
        if (namespace) usage.set(namespace, (usage.get(namespace) ?? 0) + Buffer.byteLength(JSON.stringify(object)));
      }
      token = page.metadata.continue ?? "";
    } while (token);
  }
  return usage;
}

async function refuseNewObjects(transport: Transport, namespaces: string[]): Promise<void> {
  const { policy, binding } = namespaceFullPolicy(NOT_MANAGER, namespaces);
  if (namespaces.length > 0) {
    for (const manifest of [policy, binding]) await apply(transport, manifest);
    return;
  }
  const api = createHttpApi(transport);
  const existing = await api.get(PolicyBindings, keyFor(binding.metadata.name));
  if (existing) await api.delete(PolicyBindings, existing);
}
