// What a namespace may use: its quotas, images and Networks.

import { Catalogs, ResourceQuotas, Snapshots, VirtualMachines, Volumes } from "../api/kinds.ts";
import { isReady, keyFor } from "../api/meta.ts";
import { CATALOG } from "../api/names.ts";
import { limitsOf, MEASURES, type Measure, useOfSnapshot, useOfVM, useOfVolume } from "../api/quota.ts";
import type { Catalog, CatalogStatus } from "../api/v1alpha1/catalog.ts";
import { isApiError } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";
import type { Session } from "./session.ts";
import { waitFor } from "./wait.ts";

/** The amounts are virtual CPUs, or bytes. */
export interface QuotaUse {
  resource: string;
  measure: Measure;
  used: number;
  /** `quota` and `hard` are absent where nothing limits the resource. */
  quota?: string;
  hard?: number;
}

export async function readQuotaUse({ api, namespace }: Session): Promise<QuotaUse[]> {
  const [quotas, vms, volumes, snapshots] = await Promise.all([
    api.list(ResourceQuotas, { namespace }),
    api.list(VirtualMachines, { namespace }),
    api.list(Volumes, { namespace }),
    api.list(Snapshots, { namespace }),
  ]);
  const uses = [...vms.items.map(useOfVM), ...volumes.items.map(useOfVolume), ...snapshots.items.map(useOfSnapshot)];
  const limits = quotas.items.flatMap(limitsOf);
  return MEASURES.flatMap((measure): QuotaUse[] => {
    const used = uses.reduce((sum, use) => sum + use[measure], 0);
    const lines = limits
      .filter((limit) => limit.measure === measure)
      .map(({ quota, resource, hard, usedByKubernetes }) => ({
        resource,
        measure,
        used: used + usedByKubernetes,
        quota,
        hard,
      }));
    return lines.length > 0 ? lines : [{ resource: measure, measure, used }];
  });
}

/** Creates the namespace's Catalog if it has none. */
export async function readCatalog({ api, namespace }: Session, signal?: AbortSignal): Promise<CatalogStatus> {
  const key = keyFor(CATALOG, namespace);
  const create = (): Promise<Catalog | undefined> =>
    api
      .create(Catalogs, { metadata: { name: CATALOG, namespace }, spec: {} })
      .catch((error) => (isApiError(error, "AlreadyExists") ? api.get(Catalogs, key) : Promise.reject(error)));
  const catalog = (await api.get(Catalogs, key)) ?? (await create());
  const filled = catalog && (await waitFor(api, Catalogs, catalog, (latest) => !latest || isReady(latest), signal));
  if (!filled?.status) throw new HearthError("Deleted", `the Catalog of namespace ${namespace} was deleted; try again`);
  return filled.status;
}
