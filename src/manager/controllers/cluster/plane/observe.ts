import { balancedPortsOf } from "../../../../api/balanced-ports.ts";
import { type Secret, Secrets } from "../../../../api/kinds.ts";
import { beside, isDeleting, type KubeObject, keyFor, keyOf } from "../../../../api/meta.ts";
import { diskName, hostNamespace, hostOf, LABELS } from "../../../../api/names.ts";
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
import { type HostPort, placesOf, type Surroundings } from "./site.ts";

export interface ObservedPlane {
  cluster: Cluster;
  /** Needed only to choose a site or a port. */
  around(): Surroundings;
  host?: Host;
  hostNamed(name: string): Host | undefined;
  /** If `network`, `authority` or `disk` is absent, a live read has confirmed that. */
  network?: Network;
  authority?: Secret;
  disk?: Disk;
  /** `pkis` and `processes` are read live while the Cluster is being deleted. */
  pkis: Secret[];
  processes: HostProcess[];
  /** On any host. */
  relays: HostProcess[];
  /** The Disk on the host that it is moving to. If it is absent during a move, a live read has confirmed that. */
  targetDisk?: Disk;
  /** Its other parts on other hosts. `disks` is absent if the Cluster has changed since it was read. */
  away: { disks?: Disk[]; pkis: Secret[]; processes: HostProcess[] };
  wallMs: number;
  certificateSeconds: number;
}

export function createPlaneObserver(
  context: ManagerContext,
  certificateSeconds: number,
): (cluster: Cluster) => Promise<ObservedPlane> {
  const { api, clock, clusters, hosts, networks, secrets } = context;

  /** Only hearth writes to hosts' namespaces. Anyone can put a Cluster's label on a Secret of their own. */
  function partsIn<T extends KubeObject>(cache: Cache<T>): (cluster: Cluster) => Promise<{ here: T[]; away: T[] }> {
    const partsOf = cache.index(byClusterUID);
    return async (cluster) => {
      const { uid } = cluster.metadata;
      const scope = { namespace: onHost(cluster, "").namespace, labels: { [LABELS.cluster]: uid } };
      const onHosts = partsOf(uid).filter(
        (part) =>
          !part.workspace && part.metadata.namespace === hostNamespace(hostOf(part)) && hosts.get(keyFor(hostOf(part))),
      );
      const isHere = ({ workspace, metadata }: T): boolean => !workspace && metadata.namespace === scope.namespace;
      return {
        here: isDeleting(cluster) ? (await api.list(cache.kind, scope)).items : partsOf(uid).filter(isHere),
        away: onHosts.filter((part) => !isHere(part)),
      };
    };
  }
  const pkisOf = partsIn(secrets);
  const processesOf = partsIn(context.processes);
  const disksOf = partsIn(context.disks);

  const balancedBy = ({ metadata }: Cluster): HostPort[] =>
    context.processes
      .index(byClusterUID)(metadata.uid)
      .flatMap((process) => balancedPortsOf(process).map(({ host: port }) => ({ hostName: hostOf(process), port })));

  /** A Disk that seems left over by an outdated Cluster may have the data, so none is shown unless the Cluster is current. */
  async function disksAway(cluster: Cluster): Promise<Disk[] | undefined> {
    const { away } = await disksOf(cluster);
    if (away.length === 0) return away;
    const live = await api.get(clusters.kind, keyOf(cluster));
    return live?.metadata.resourceVersion === cluster.metadata.resourceVersion ? away : undefined;
  }

  return async (cluster) => {
    const { site, move } = cluster.status ?? {};
    const vault: Site["vault"] = site?.vault ?? ((await api.get(Secrets, VAULT_SETTINGS)) ? "Vault" : "Secrets");
    const around = (): Surroundings => {
      const others = clusters.list().filter(({ metadata }) => metadata.uid !== cluster.metadata.uid);
      return {
        hosts: hosts.list(),
        networks: networks.list(),
        sites: others.flatMap(({ status }) => status?.site ?? []),
        ports: others.flatMap((other) => [...placesOf(other), ...balancedBy(other)]),
        vault,
        ceiling: ceilingOf(context, cluster),
      };
    };
    const hostNamed = (name: string): Host | undefined => hosts.get(keyFor(name));
    const base = { cluster, around, hostNamed, wallMs: clock.now(), certificateSeconds };
    if (!site) return { ...base, pkis: [], processes: [], relays: [], away: { disks: [], pkis: [], processes: [] } };
    const [network, authority, disk, targetDisk, disks, pkis, processes] = await Promise.all([
      getConfirmed(api, networks, keyFor(site.network)),
      getConfirmed(api, secrets, beside(cluster, authorityName(cluster))),
      getConfirmed(api, context.disks, onHost(cluster, diskName(cluster))),
      move && getConfirmed(api, context.disks, onHost(cluster, diskName(cluster), move.to.hostName)),
      disksAway(cluster),
      pkisOf(cluster),
      processesOf(cluster),
    ]);
    const isRelay = ({ spec }: HostProcess): boolean => spec.relay !== undefined;
    const isNoRelay = (process: HostProcess): boolean => !isRelay(process);
    return {
      ...base,
      host: move ? await getConfirmed(api, hosts, keyFor(site.hostName)) : hostNamed(site.hostName),
      network,
      authority,
      disk,
      targetDisk,
      pkis: pkis.here,
      processes: processes.here.filter(isNoRelay),
      relays: [...processes.here, ...processes.away].filter(isRelay),
      away: { disks, pkis: pkis.away, processes: processes.away.filter(isNoRelay) },
    };
  };
}
