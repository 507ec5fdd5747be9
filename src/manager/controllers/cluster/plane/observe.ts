import { type Secret, Secrets } from "../../../../api/kinds.ts";
import { beside, isDeleting, type KubeObject, keyFor } from "../../../../api/meta.ts";
import { diskName, LABELS } from "../../../../api/names.ts";
import type { Cluster, Site } from "../../../../api/v1alpha1/cluster.ts";
import type { Disk } from "../../../../api/v1alpha1/disk.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { HostProcess } from "../../../../api/v1alpha1/host-process.ts";
import type { Network } from "../../../../api/v1alpha1/network.ts";
import type { Cache } from "../../../../kube/runtime/cache.ts";
import { getConfirmed } from "../../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../../context.ts";
import { byClusterUID } from "../../../indexes.ts";
import { ceilingOf } from "../../network/ceiling.ts";
import { VAULT_SETTINGS } from "../vault/http.ts";
import { authorityName, onHost } from "./names.ts";
import type { Surroundings } from "./site.ts";

export interface ObservedPlane {
  cluster: Cluster;
  /** Needed only to choose a site or a port. */
  around(): Surroundings;
  host?: Host;
  /** If `network`, `authority` or `disk` is absent, a live read has confirmed that. */
  network?: Network;
  authority?: Secret;
  disk?: Disk;
  /** `pkis` and `processes` are read live while the Cluster is being deleted. */
  pkis: Secret[];
  processes: HostProcess[];
  wallMs: number;
  certificateSeconds: number;
}

export function createPlaneObserver(
  context: ManagerContext,
  certificateSeconds: number,
): (cluster: Cluster) => Promise<ObservedPlane> {
  const { api, clock, clusters, hosts, networks, secrets } = context;

  function partsIn<T extends KubeObject>(cache: Cache<T>): (cluster: Cluster) => Promise<T[]> {
    const partsOf = cache.index(byClusterUID);
    return async (cluster) => {
      const { uid } = cluster.metadata;
      const scope = { namespace: onHost(cluster, "").namespace, labels: { [LABELS.cluster]: uid } };
      // Anyone can put that label on a Secret of their own.
      const isOnHost = ({ workspace, metadata }: T): boolean => !workspace && metadata.namespace === scope.namespace;
      return isDeleting(cluster) ? (await api.list(cache.kind, scope)).items : partsOf(uid).filter(isOnHost);
    };
  }
  const pkisOf = partsIn(secrets);
  const processesOf = partsIn(context.processes);

  return async (cluster) => {
    const site = cluster.status?.site;
    const vault: Site["vault"] = site?.vault ?? ((await api.get(Secrets, VAULT_SETTINGS)) ? "Vault" : "Secrets");
    const around = (): Surroundings => {
      const sites = clusters
        .list()
        .flatMap(({ metadata, status }) => (metadata.uid !== cluster.metadata.uid && status?.site) || []);
      return { hosts: hosts.list(), networks: networks.list(), sites, vault, ceiling: ceilingOf(context, cluster) };
    };
    const base = { cluster, around, wallMs: clock.now(), certificateSeconds };
    if (!site) return { ...base, pkis: [], processes: [] };
    const [network, authority, disk, pkis, processes] = await Promise.all([
      getConfirmed(api, networks, keyFor(site.network)),
      getConfirmed(api, secrets, beside(cluster, authorityName(cluster))),
      getConfirmed(api, context.disks, onHost(cluster, diskName(cluster))),
      pkisOf(cluster),
      processesOf(cluster),
    ]);
    return { ...base, host: hosts.get(keyFor(site.hostName)), network, authority, disk, pkis, processes };
  };
}
