// Gets and gives up the manager's right to each namespace's Secrets, and reads them namespace by namespace.

import { Clusters, Namespaces, RoleBindings, Secrets, VirtualMachines } from "../api/kinds.ts";
import { MANAGERS } from "../api/manifests/access-external.ts";
import { SECRET_BINDINGS, secretBinding } from "../api/manifests/secret-access.ts";
import { isDeleting, type Kind, type KubeObject, keyFor, keyText, parseKey } from "../api/meta.ts";
import { FINALIZERS, hostNamespace, LABELS, SYSTEM_NAMESPACE } from "../api/names.ts";
import { type Api, isApiError, isOutdated, type Scope } from "../kube/client/api.ts";
import { Cache } from "../kube/runtime/cache.ts";
import { hasFinalizer, removeFinalizer } from "../kube/runtime/finalizers.ts";
import { WorkQueue } from "../kube/runtime/queue.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { messageOf } from "../system/errors.ts";
import type { ManagerContext } from "./context.ts";

export interface SecretAccess {
  /** A runtime whose caches of Secrets follow each namespace in which the manager has a binding. */
  runtime: Runtime;
  /** Keeps the bindings in step with the namespaces that use hearth, for one term as the leader. */
  start(context: ManagerContext): void;
}

export async function openSecretAccess(runtime: Runtime): Promise<SecretAccess> {
  const bindings = new Cache(runtime, RoleBindings, { labels: { [LABELS.secretAccess]: true } });
  await bindings.synced;
  const enqueuers = new Set<(binding: KubeObject) => void>();
  bindings.onChange((binding) => {
    for (const enqueue of enqueuers) enqueue(binding);
  });
  return {
    runtime: { ...runtime, api: byNamespace(runtime.api, bindings) },
    start(context) {
      const enqueue = keepBindings(context, bindings);
      enqueuers.add(enqueue);
      context.signal.addEventListener("abort", () => enqueuers.delete(enqueue));
    },
  };
}

/** Each namespace is a shard of the Secrets, and the system namespace stands for the server itself. */
function byNamespace(api: Api, bindings: Cache<KubeObject>): Api {
  const serves = (kind: Kind<KubeObject>): boolean => kind.plural === Secrets.plural;
  const narrowed = (kind: Kind<KubeObject>, { shard, ...scope }: Scope = {}): Scope =>
    serves(kind) ? { ...scope, namespace: scope.namespace ?? (shard || SYSTEM_NAMESPACE) } : scope;
  const listeners = new Set<(shards: string[]) => void>();
  const shards = (): string[] => [
    ...new Set(
      bindings
        .list()
        .flatMap(({ metadata: { namespace } }) => (namespace && namespace !== SYSTEM_NAMESPACE ? namespace : [])),
    ),
  ];
  bindings.onChange(() => {
    for (const listener of listeners) listener(shards());
  });
  return {
    ...api,
    list: (kind, scope) => api.list(kind, narrowed(kind, scope)),
    watch: (kind, scope, ...rest) => api.watch(kind, narrowed(kind, scope), ...rest),
    // A namespace that is being deleted takes no new binding, and its VMs must still be able to go.
    get: (kind, key) =>
      api.get(kind, key).catch(async (error) => {
        const namespace =
          serves(kind) && isApiError(error, "Forbidden") && (await api.get(Namespaces, keyFor(key.namespace)));
        if (namespace && isDeleting(namespace)) return undefined;
        throw error;
      }),
    shards: {
      serves,
      of: ({ metadata }) => (metadata.namespace === SYSTEM_NAMESPACE ? undefined : metadata.namespace),
      follow(listener, signal) {
        listeners.add(listener);
        signal.addEventListener("abort", () => listeners.delete(listener));
        listener(shards());
      },
    },
  };
}

/** Returns the function to call when a binding changes. */
function keepBindings(context: ManagerContext, bindings: Cache<KubeObject>): (binding: KubeObject) => void {
  const { api, clusters, hosts, log, vms } = context;
  const byNamespace = ({ metadata }: KubeObject): (string | undefined)[] => [metadata.namespace];
  const users = {
    [SECRET_BINDINGS.virtualMachines]: { kind: VirtualMachines, index: vms.index(byNamespace) },
    [SECRET_BINDINGS.clusters]: { kind: Clusters, index: clusters.index(byNamespace) },
  };

  async function reconcile(text: string): Promise<undefined> {
    const key = parseKey(text);
    const { name, namespace } = key;
    const user = users[name as keyof typeof users];
    const existing = bindings.get(key);
    const isNeeded = user
      ? user.index.count(namespace) > 0
      : hosts.get(keyFor(namespace.slice(hostNamespace("").length)));
    if (isNeeded && !existing) {
      const { metadata, ...fields } = secretBinding(MANAGERS, name, namespace);
      // The finalizer keeps the right while a namespace that is being deleted still has guests.
      const finalizers = user ? [FINALIZERS.secretAccess] : undefined;
      await api.create(RoleBindings, { ...fields, metadata: { ...metadata, finalizers } });
    }
    // A host's binding goes with its namespace.
    if (isNeeded || !existing || !user) return;
    if ((await api.list<KubeObject>(user.kind, { namespace })).items.length > 0) return;
    if (hasFinalizer(existing, FINALIZERS.secretAccess))
      await removeFinalizer(api, RoleBindings, existing, FINALIZERS.secretAccess);
    await api.delete(RoleBindings, existing);
  }

  const work = (key: string): Promise<undefined> =>
    reconcile(key).catch((error) => {
      if (!isOutdated(error)) log.warn({ key, cause: messageOf(error) }, "the right to Secrets was not updated");
      throw error;
    });
  const queue = new WorkQueue({ ...context, concurrency: 8, work });
  const enqueue = (name: string, namespace = ""): void => queue.add(keyText(keyFor(name, namespace)));
  vms.track((before, after) => enqueue(SECRET_BINDINGS.virtualMachines, (after ?? before)?.metadata.namespace));
  clusters.track((before, after) => enqueue(SECRET_BINDINGS.clusters, (after ?? before)?.metadata.namespace));
  hosts.track((_before, after) => after && enqueue(SECRET_BINDINGS.host, hostNamespace(after.metadata.name)));
  const enqueueBinding = ({ metadata }: KubeObject): void => enqueue(metadata.name, metadata.namespace);
  bindings.list().forEach(enqueueBinding);
  return enqueueBinding;
}
