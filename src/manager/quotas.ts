// Holds namespaces to their ResourceQuotas. An object takes its share by writing its status, and that is done for one
// object at a time, so two can't both take the last of it.

import type { Blocker } from "../api/blocker.ts";
import type { ResourceQuota } from "../api/kinds.ts";
import type { CommonStatus, KubeObject, Resource } from "../api/meta.ts";
import { LABELS, SYSTEM_NAMESPACE } from "../api/names.ts";
import {
  formatAmount,
  limitsOf,
  MEASURES,
  NO_USE,
  type Use,
  useOfSnapshot,
  useOfVM,
  useOfVolume,
} from "../api/quota.ts";
import type { Snapshot } from "../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../api/v1alpha1/volume.ts";
import type { Cache } from "../kube/runtime/cache.ts";

type Counted = Resource<unknown, CommonStatus>;

/** Why an object may not take so much more, if it may not. */
export type QuotaCheck = (more: Partial<Use>) => Blocker | undefined;

export interface Quotas {
  appliesTo(object: KubeObject): boolean;
  limitsStorageOf(object: KubeObject): boolean;
  checkFor(object: Counted): QuotaCheck;
  /** Calls `onRoom` for each object that waits for its quota, whenever that may have room for it. */
  watchWaiting<T extends Counted>(cache: Cache<T>, onRoom: (object: T) => void): void;
}

interface Caches {
  resourceQuotas: Cache<ResourceQuota>;
  vms: Cache<VirtualMachine>;
  volumes: Cache<Volume>;
  snapshots: Cache<Snapshot>;
}

const USE_IN_MESSAGE = /of which \S+ was in use$/;

/** Use is added up for each namespace, and on kcp for each tenant's workspace too. */
function accountsOf({ workspace, metadata }: KubeObject): string[] {
  return [`${workspace ?? ""}/${metadata.namespace}`, ...(workspace ? [workspace] : [])];
}

/** A tenant can edit all that is in its workspace, so the quota of a whole workspace is kept in hearth's own. */
function accountLimitedBy(quota: ResourceQuota): string {
  const isOperators = !quota.workspace && quota.metadata.namespace === SYSTEM_NAMESPACE;
  const workspace = isOperators ? quota.metadata.labels?.[LABELS.workspace] : undefined;
  return workspace ?? `${quota.workspace ?? ""}/${quota.metadata.namespace}`;
}

function refusalOf({ status }: Counted): string | undefined {
  return status?.conditions?.find(({ reason }) => reason === "OverQuota")?.message;
}

export function trackQuotas({ resourceQuotas, vms, volumes, snapshots }: Caches): Quotas {
  const quotasOn = resourceQuotas.index((quota) => [limitsOf(quota).length > 0 ? accountLimitedBy(quota) : undefined]);
  const totals = new Map<string, Use>();
  const listeners: ((account: string) => void)[] = [];

  function notify(account: string): void {
    for (const listener of listeners) listener(account);
  }

  function count<T extends KubeObject>(cache: Cache<T>, useOf: (object: T) => Use): void {
    cache.track((before, after) => {
      const object = after ?? before;
      const was = before ? useOf(before) : NO_USE;
      const is = after ? useOf(after) : NO_USE;
      for (const account of object ? accountsOf(object) : []) {
        const total = { ...(totals.get(account) ?? NO_USE) };
        for (const measure of MEASURES) total[measure] += is[measure] - was[measure];
        if (MEASURES.some((measure) => total[measure] > 0)) totals.set(account, total);
        else totals.delete(account);
        if (MEASURES.some((measure) => is[measure] < was[measure])) notify(account);
      }
    });
  }

  count(vms, useOfVM);
  count(volumes, useOfVolume);
  count(snapshots, useOfSnapshot);
  resourceQuotas.track((before, after) => {
    for (const quota of [before, after]) if (quota) notify(accountLimitedBy(quota));
  });

  function refusal(account: string, more: Partial<Use>): string | undefined {
    const limits = quotasOn(account)
      .toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
      .flatMap(limitsOf);
    for (const { quota, resource, measure, hard, usedByKubernetes } of limits) {
      const needed = more[measure] ?? 0;
      const used = (totals.get(account) ?? NO_USE)[measure] + usedByKubernetes;
      if (needed <= 0 || used + needed <= hard) continue;
      const shown = (amount: number): string => formatAmount(measure, amount);
      return `it needs ${shown(needed)} more ${resource}, and ResourceQuota "${quota}" allows ${shown(hard)}, of which ${shown(used)} was in use`;
    }
    return undefined;
  }

  return {
    appliesTo: (object) => accountsOf(object).some((account) => quotasOn.count(account) > 0),

    limitsStorageOf: (object) =>
      accountsOf(object)
        .flatMap((account) => quotasOn(account).flatMap(limitsOf))
        .some(({ measure }) => measure === "storage"),

    checkFor: (object) => (more) => {
      const [message] = accountsOf(object).flatMap((account) => refusal(account, more) ?? []);
      if (!message) return undefined;
      // The use changes often, and following it would rewrite every waiting object each time.
      const stored = refusalOf(object) ?? "";
      const storedUse = USE_IN_MESSAGE.exec(stored)?.[0];
      const withStoredUse = storedUse && message.replace(USE_IN_MESSAGE, storedUse);
      const isOtherwiseSame = withStoredUse && stored.endsWith(withStoredUse);
      return { reason: "OverQuota", message: isOtherwiseSame ? withStoredUse : message };
    },

    watchWaiting(cache, onRoom) {
      const waitingIn = cache.index((object) => (refusalOf(object) ? accountsOf(object) : []));
      listeners.push((account) => waitingIn(account).forEach(onRoom));
    },
  };
}
