// Follows each tenant's API server.

import type { Blocker } from "../../../../api/blocker.ts";
import { SigningRequests } from "../../../../api/kinds.ts";
import { beside, isReady, type Key, keyOf } from "../../../../api/meta.ts";
import { parentOf } from "../../../../api/names.ts";
import { revocationsOf } from "../../../../api/tenant-names.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { Connection } from "../../../../kube/client/kubeconfig.ts";
import type { Cache } from "../../../../kube/runtime/cache.ts";
import { childScope } from "../../../../kube/runtime/runtime.ts";
import { createStore } from "../../../../kube/runtime/store.ts";
import { sleep } from "../../../../system/clock.ts";
import { messageOf } from "../../../../system/errors.ts";
import { isBlocker } from "../../../blocker.ts";
import type { ManagerContext } from "../../../context.ts";
import type { Outside } from "../../../outside.ts";
import { adminConnection, pkiKey } from "../plane/names.ts";
import { addons, adminsBinding } from "./addons.ts";
import { startApprover } from "./approver.ts";
import {
  type DaemonSet,
  DaemonSets,
  type EndpointSlice,
  EndpointSlices,
  type Node,
  Nodes,
  type PersistentVolume,
  PersistentVolumes,
  type Pod,
  Pods,
  type Service,
  Services,
  type StorageClass,
  StorageClasses,
  type VolumeClaim,
  VolumeClaims,
} from "./kinds.ts";
import type { TenantLink } from "./link.ts";

const PROBE_MS = { up: 3000, doubtful: 300, starting: 100, down: 1000 };
const STARTING_MS = 20_000;
const FAILURES_TO_DOWN = 3;
const FIRST_READ_MS = 30_000;
const ADMISSION_MS = 10_000;

/** A tenant whose API server is up. Its caches were read since it came up. */
export interface Tenant {
  link: TenantLink;
  nodes: Cache<Node>;
  pods: Cache<Pod>;
  daemonSets: Cache<DaemonSet>;
  volumes: Cache<PersistentVolume>;
  volumeClaims: Cache<VolumeClaim>;
  classes: Cache<StorageClass>;
  services: Cache<Service>;
  slices: Cache<EndpointSlice>;
  /** How many revocations of kubeconfigs it is known to enforce. */
  revocations(): number | undefined;
}

/**
 * `node` is set if one Node changed. "health" means that the API server went up or down, or a Node's readiness changed.
 */
export type TenantListener = (cluster: Key, change: "health" | "content", node?: string) => void;

export interface Tenants {
  /** Waits for the first attempt to reach the tenant, so that a restart of the manager is not taken for an outage. */
  of(cluster: Cluster): Promise<Tenant | Blocker>;
  onChange(listener: TenantListener): void;
}

interface Session {
  settings: string;
  state: Promise<Tenant | Blocker>;
  reconsider?(): void;
  end(): void;
}

const unreachable = (message: string): Blocker => ({ reason: "TenantUnreachable", message });

export function createTenants(context: ManagerContext, outside: Outside): Tenants {
  const { clock } = context;
  const sessions = new Map<string, Session>();
  const listeners: TenantListener[] = [];
  const tell: TenantListener = (...args) => {
    for (const listener of listeners) listener(...args);
  };

  /** An admission policy takes up to a second to come into force. A Cluster that is Ready must already refuse. */
  async function awaitAdmission({ spec }: Cluster, link: TenantLink, signal: AbortSignal): Promise<void> {
    const deadline = clock.uptimeMs() + ADMISSION_MS;
    while (!spec.enforcesNetworkPolicy && !signal.aborted && clock.uptimeMs() < deadline) {
      if (await link.refusesNetworkPolicy()) return;
      await sleep(clock, PROBE_MS.starting, signal);
    }
  }

  /** Starts a tenant's caches, add-ons and certificate approver. They run until `signal` aborts. */
  async function enter(cluster: Cluster, session: Session, link: TenantLink, signal: AbortSignal): Promise<Tenant> {
    const store = createStore({ ...context, api: link.api, signal });
    const nodes = store.cache(Nodes);
    const requests = store.cache(SigningRequests);
    const others = {
      pods: store.cache(Pods),
      daemonSets: store.cache(DaemonSets),
      volumes: store.cache(PersistentVolumes),
      volumeClaims: store.cache(VolumeClaims),
      classes: store.cache(StorageClasses),
      services: store.cache(Services),
      slices: store.cache(EndpointSlices),
    };
    // A tenant's own webhook or quota may refuse an add-on. That must not stop scaling, so the add-ons are just
    // retried.
    let revocations: number | undefined;
    async function admitAdmins(): Promise<void> {
      await link.apply(adminsBinding(cluster));
      revocations = revocationsOf(cluster);
      tell(keyOf(cluster), "content");
    }
    const applyAll = (): Promise<unknown> => Promise.all([admitAdmins(), ...addons(cluster).map(link.apply)]);
    const retry = async (error: unknown): Promise<void> => {
      context.log.warn({ cluster: cluster.metadata.name, cause: messageOf(error) }, "add-ons not applied");
      await sleep(clock, PROBE_MS.up, signal);
      if (!signal.aborted) void applyAll().catch(retry);
    };
    const applied = applyAll().then(
      () => awaitAdmission(cluster, link, signal),
      (error) => void retry(error),
    );
    const late = sleep(clock, FIRST_READ_MS, signal).then(() => false);
    if (!(await Promise.race([Promise.all([store.synced(), applied]), late])))
      throw new Error("its objects can't be read");

    const key = keyOf(cluster);
    nodes.onChange((node, previous, gone) =>
      tell(key, gone || isReady(node) !== isReady(previous) ? "health" : "content", node.metadata.name),
    );
    for (const cache of Object.values(others)) cache.onChange(() => tell(key, "content"));
    session.reconsider = startApprover(store, { link, pki: outside.pki, requests }, (node) => {
      const claim = context.claims.get(beside(cluster, node));
      return claim?.status?.choice?.clusterUID === cluster.metadata.uid ? claim : undefined;
    });
    return { link: { ...link, api: store.api }, nodes, ...others, revocations: () => revocations };
  }

  async function follow(
    cluster: Cluster,
    session: Session,
    link: TenantLink,
    signal: AbortSignal,
    onFirst: (state: Tenant | Blocker) => void,
  ): Promise<void> {
    let state: Tenant | Blocker | undefined;
    let visit = childScope(signal);
    let failures = 0;
    let downAt = clock.uptimeMs();
    const become = (next: Tenant | Blocker): void => {
      const changed = !(isBlocker(state) && isBlocker(next));
      state = next;
      onFirst(next);
      session.state = Promise.resolve(next);
      if (changed) tell(keyOf(cluster), "health");
    };
    while (!signal.aborted) {
      const wasUp = state !== undefined && !isBlocker(state);
      try {
        await link.probe();
        if (!wasUp) become(await enter(cluster, session, link, visit.signal));
        failures = 0;
        await sleep(clock, PROBE_MS.up, signal);
      } catch (error) {
        if (wasUp && ++failures < FAILURES_TO_DOWN) {
          await sleep(clock, PROBE_MS.doubtful, signal);
          continue;
        }
        if (wasUp) downAt = clock.uptimeMs();
        visit.end();
        visit = childScope(signal);
        become(unreachable(messageOf(error).split("\n")[0] ?? ""));
        await sleep(clock, clock.uptimeMs() - downAt < STARTING_MS ? PROBE_MS.starting : PROBE_MS.down, signal);
      }
    }
    onFirst(unreachable("its certificates changed"));
  }

  function open(cluster: Cluster, connection: Connection, settings: string): Session {
    const { signal, end } = childScope(context.signal);
    const link = outside.tenant(connection);
    // Close the link only after the caches have seen the abort, so that they do not report a broken watch.
    signal.addEventListener("abort", () => queueMicrotask(link.close));
    let onFirst = (_state: Tenant | Blocker): void => {};
    const state = new Promise<Tenant | Blocker>((resolve) => {
      onFirst = resolve;
    });
    const session = { settings, state, end };
    void follow(cluster, session, link, signal, onFirst);
    return session;
  }

  /** Gives a Cluster a session once it has certificates, and a new one when its settings change. */
  function ensureSession(cluster: Cluster): void {
    const { uid } = cluster.metadata;
    const key = pkiKey(cluster);
    const secret = key && context.secrets.get(key);
    if (!secret) return;
    const { dnsImage, enforcesNetworkPolicy } = cluster.spec;
    const settings = [
      secret.metadata.uid,
      cluster.status?.site?.port,
      dnsImage,
      enforcesNetworkPolicy,
      revocationsOf(cluster),
    ].join();
    if (sessions.get(uid)?.settings === settings) return;
    sessions.get(uid)?.end();
    sessions.delete(uid);
    try {
      sessions.set(uid, open(cluster, adminConnection(cluster, secret), settings));
    } catch (error) {
      context.log.warn({ cluster: cluster.metadata.name, cause: messageOf(error) }, "its certificates can't be used");
    }
  }

  context.clusters.track((before, after) => {
    if (before && before.metadata.uid !== after?.metadata.uid) {
      sessions.get(before.metadata.uid)?.end();
      sessions.delete(before.metadata.uid);
    }
    if (after) ensureSession(after);
  });
  context.secrets.onChange((secret) => {
    const parent = parentOf(secret);
    const cluster = parent && context.clusters.withUID(parent.uid);
    if (cluster) ensureSession(cluster);
  });
  context.claims.onChange(({ status }) => status?.choice && sessions.get(status.choice.clusterUID)?.reconsider?.());
  return {
    of: async ({ metadata }) => sessions.get(metadata.uid)?.state ?? unreachable("it has not started"),
    onChange: (listener) => void listeners.push(listener),
  };
}
