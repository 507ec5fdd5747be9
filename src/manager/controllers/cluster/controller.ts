import { NodeClaims } from "../../../api/kinds.ts";
import { beside, type KubeObject, keyFor, keyOf, ownedBy } from "../../../api/meta.ts";
import { FINALIZERS, parentOf } from "../../../api/names.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { isBlocker } from "../../blocker.ts";
import { buyerOfMachine } from "../market/rental/own.ts";
import { type ClusterAction, decideCluster } from "./decide.ts";
import { createClusterObserver } from "./observe.ts";
import { actOnPlane } from "./plane/act.ts";
import { placesOf } from "./plane/site.ts";
import { CORDONED } from "./scale/decide.ts";
import { notePolicy } from "./storage/act.ts";
import type { Tenancy } from "./tenancy.ts";
import { Nodes } from "./tenant/kinds.ts";
import { releaseEntry } from "./unclaimed-rentals.ts";

const NEEDS_HOST = "";

export function startClusterController(tenancy: Tenancy): RunningController {
  const { api, clusters, tenants } = tenancy;

  async function act(action: ClusterAction, cluster: Cluster): Promise<unknown> {
    switch (action.do) {
      case "createClaim":
      case "adopt": {
        const { cpus, memory, disk } = action.do === "adopt" ? action.size : cluster.spec.workers;
        const { name, namespace } = cluster.metadata;
        return api.create(NodeClaims, {
          workspace: cluster.workspace,
          metadata: {
            name: action.name,
            namespace,
            ownerReferences: ownedBy(cluster),
            finalizers: [FINALIZERS.nodeClaim],
          },
          spec: {
            cluster: name,
            cpus,
            memory,
            disk,
            volumes: action.do === "adopt" ? undefined : action.volumes,
            adoptJoinedNode: action.do === "adopt",
          },
        });
      }
      case "releaseEntry":
        return releaseEntry(tenancy, cluster, action.name);
      case "retain":
        return notePolicy(api, action.volume, "Retain");
      case "cordon":
      case "evict": {
        const tenant = await tenants.of(cluster);
        if (isBlocker(tenant)) return;
        if (action.do === "evict") return tenant.link.evict(action.pod, false);
        return tenant.link.api.patch(Nodes, keyOf(action.node), {
          metadata: { uid: action.node.metadata.uid, annotations: { [CORDONED]: action.cordon ? "true" : null } },
          spec: { unschedulable: action.cordon || null },
        });
      }
      default:
        return actOnPlane(api, tenancy.pki, action, cluster);
    }
  }

  const controller = startController(tenancy, {
    cache: clusters,
    finalizer: FINALIZERS.cluster,
    paced: true,
    // Two that choose a host at once could choose one port.
    isSerialized: ({ spec, status }) =>
      !status?.site ||
      (!status.move && (spec.controlPlane.hostName ?? status.site.hostName) !== status.site.hostName) ||
      (!status.move && Boolean(tenancy.hosts.get(keyFor(status.site.hostName))?.spec.drain)),
    observe: createClusterObserver(tenancy),
    decide: decideCluster,
    act,
  });
  const enqueueParent = (part: KubeObject): void => {
    const parent = parentOf(part);
    if (parent && clusters.get(parent.key)) controller.enqueue(parent.key);
  };
  for (const cache of [tenancy.processes, tenancy.disks, tenancy.secrets]) cache.onChange(enqueueParent);
  const clustersOn = clusters.index(({ spec, status }) => [status?.site?.network ?? spec.network]);
  tenancy.networks.onChange(({ metadata }) => {
    for (const cluster of clustersOn(metadata.name)) controller.enqueue(keyOf(cluster));
  });
  tenancy.claims.onChange((claim) => controller.enqueue(beside(claim, claim.spec.cluster)));
  const sitedOn = clusters.index((cluster) => [
    ...placesOf(cluster).map(({ hostName }) => hostName),
    cluster.status?.site && !cluster.status.unmoved ? undefined : NEEDS_HOST,
  ]);
  const enqueueOn = (hostName: string): void => {
    for (const cluster of sitedOn(hostName)) controller.enqueue(keyOf(cluster));
  };
  tenancy.hosts.onChange(({ metadata }) => {
    for (const hostName of [metadata.name, NEEDS_HOST]) enqueueOn(hostName);
  });
  clusters.onChange((_cluster, _previous, gone) => gone && enqueueOn(NEEDS_HOST));
  // Which Volumes a worker can attach is known once it has a host.
  tenancy.vms.onChange((vm, previous) => {
    const cluster = buyerOfMachine(tenancy, vm);
    if (cluster && vm.status?.run?.hostName !== previous?.status?.run?.hostName) controller.enqueue(keyOf(cluster));
  });
  tenants.onChange(controller.enqueue);
  return controller;
}
