import { balancedPortsOf } from "../../../../api/balanced-ports.ts";
import { keyOf } from "../../../../api/meta.ts";
import { childName, hostOf, LABELS, parentOf } from "../../../../api/names.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { HostProcess } from "../../../../api/v1alpha1/host-process.ts";
import { byClusterUID } from "../../../indexes.ts";
import { actOnPlane } from "../plane/act.ts";
import { placesOf } from "../plane/site.ts";
import type { Tenancy } from "../tenancy.ts";
import { Services } from "../tenant/kinds.ts";
import { startTenantLoop } from "../tenant/loop.ts";
import { type BalancerAction, decideBalancers } from "./decide.ts";

export function startBalancerController(tenancy: Tenancy): void {
  const { api, clusters, processes } = tenancy;
  const processesOf = processes.index(byClusterUID);
  const listeningOn = processes.index((process) => (portsOf(process).length > 0 ? [hostOf(process)] : []));

  function takenPorts({ metadata }: Cluster, hostName: string): number[] {
    const others = listeningOn(hostName).filter(
      (process) => process.metadata.labels?.[LABELS.cluster] !== metadata.uid,
    );
    const places = clusters
      .list()
      .flatMap(placesOf)
      .filter((place) => place.hostName === hostName);
    return [...others.flatMap(portsOf), ...places.map(({ port }) => port)];
  }

  const enqueue = startTenantLoop<BalancerAction>(tenancy, {
    name: "load balancing",
    decide(cluster, tenant) {
      const site = cluster.status?.site;
      const own = processesOf(cluster.metadata.uid).filter((process) => hostOf(process) === site?.hostName);
      const sandbox = own.find(({ metadata }) => metadata.name === childName(cluster, "etcd"))?.spec.sandbox;
      if (!site || !sandbox || cluster.status?.move?.phase === "Copying") return { actions: [], notices: [] };
      return decideBalancers({
        cluster,
        site,
        sandbox,
        services: tenant.services.list(),
        slices: tenant.slices.list(),
        balancers: own.filter(({ spec }) => spec.sandbox?.balance),
        takenPorts: takenPorts(cluster, site.hostName),
      });
    },
    act(action, cluster, { link }) {
      if (action.do !== "setIngress") return actOnPlane(api, tenancy.pki, action, cluster);
      return link.patchStatus(Services, action.service, { loadBalancer: { ingress: action.ingress } });
    },
  });
  processes.onChange((process, _previous, gone) => {
    const parent = parentOf(process);
    if (parent) enqueue(parent.key);
    // Another Cluster may be waiting for its ports.
    if (gone && portsOf(process).length > 0) for (const cluster of clusters.list()) enqueue(keyOf(cluster));
  });
}

function portsOf(process: HostProcess): number[] {
  return balancedPortsOf(process).map(({ host }) => host);
}
