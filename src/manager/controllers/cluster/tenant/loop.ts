// Runs a controller for the objects inside each tenant cluster, such as its claims or its Services.
import { isRestored } from "../../../../api/health.ts";
import { isDeleting, type Key, type KubeObject, keyFor, keyOf, keyText, parseKey } from "../../../../api/meta.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import { isOutdated } from "../../../../kube/client/api.ts";
import { type Notice, recordEvent } from "../../../../kube/runtime/events.ts";
import { createPace } from "../../../../kube/runtime/pace.ts";
import { WorkQueue } from "../../../../kube/runtime/queue.ts";
import { messageOf } from "../../../../system/errors.ts";
import { isBlocker } from "../../../blocker.ts";
import type { Tenancy } from "../tenancy.ts";
import type { Tenant } from "./sessions.ts";

/** An Event for one of the tenant's objects. */
export interface TenantNotice extends Notice {
  about: KubeObject;
}

export interface TenantDecision<Action> {
  /** None depends on another, so a failure of one holds up no other. */
  actions: Action[];
  /** Each is recorded once, for as long as it is repeated. */
  notices: TenantNotice[];
}

export interface TenantController<Action> {
  name: string;
  decide(cluster: Cluster, tenant: Tenant): TenantDecision<Action>;
  act(action: Action, cluster: Cluster, tenant: Tenant): Promise<unknown>;
}

/** Returns a function that enqueues a Cluster. Any change in its tenant does that too. */
export function startTenantLoop<Action>(tenancy: Tenancy, controller: TenantController<Action>): (key: Key) => void {
  const { clock, clusters, hosts, log, signal, tenants } = tenancy;
  const pace = createPace(clock, signal);
  const told = new Map<string, Set<string>>();

  function tell(key: string, tenant: Tenant, notices: TenantNotice[]): void {
    const gist = ({ about, message }: TenantNotice): string => `${about.metadata.uid} ${message}`;
    for (const { about, ...notice } of notices.filter((each) => !told.get(key)?.has(gist(each))))
      recordEvent({ ...tenancy, api: tenant.link.api }, about, notice);
    told.set(key, new Set(notices.map(gist)));
  }

  async function work(key: string): Promise<undefined> {
    await pace.wait(key);
    const known = clusters.get(parseKey(key));
    const tenant = known && (await tenants.of(known));
    const cluster = known && clusters.withUID(known.metadata.uid);
    if (!cluster || isDeleting(cluster)) {
      pace.forget(key);
      return void told.delete(key);
    }
    const site = cluster.status?.site;
    if (!site || !tenant || isBlocker(tenant) || isRestored(hosts.get(keyFor(site.hostName)))) return;
    const { actions, notices } = controller.decide(cluster, tenant);
    tell(key, tenant, notices);
    const failures: unknown[] = [];
    for (const action of actions) await controller.act(action, cluster, tenant).catch((error) => failures.push(error));
    const failure = failures.find((error) => !isOutdated(error));
    if (failure) log.warn({ key, cause: messageOf(failure) }, `${controller.name} failed`);
    if (failures.length > 0) throw failures[0];
  }

  const queue = new WorkQueue({ clock, signal, concurrency: Number.POSITIVE_INFINITY, work });
  const enqueue = (key: Key): void => queue.add(keyText(key));
  tenants.onChange(enqueue);
  clusters.onChange((cluster) => enqueue(keyOf(cluster)));
  hosts.onChange((host, previous) => {
    if (isRestored(previous) && !isRestored(host)) for (const cluster of clusters.list()) enqueue(keyOf(cluster));
  });
  return enqueue;
}
