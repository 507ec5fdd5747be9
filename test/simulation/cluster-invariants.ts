import { Clusters, HostProcesses, NodeClaims, Offers, Rentals, VirtualMachines } from "../../src/api/kinds.ts";
import { controllerOf, isDeleting, isReady, type KubeObject } from "../../src/api/meta.ts";
import { LABELS } from "../../src/api/names.ts";
import { Nodes } from "../../src/manager/controllers/cluster/tenant/kinds.ts";
import { isLive } from "../../src/manager/controllers/node-claim/health.ts";
import { type Invariant, onChange, onIntent } from "./listen.ts";

export const CLUSTER_INVARIANTS: Record<string, Invariant> = {
  "never a second VM for one claim"(world, fail) {
    const rentalOf = new Map<string, string>();
    onChange(world, VirtualMachines, ({ before, after }) => {
      const rental = !before && world.api.peek(Rentals, after.metadata);
      const claim = rental && world.api.peek(NodeClaims, { namespace: "default", name: rental.spec.join.node });
      if (!claim || !isLive(claim) || controllerOf(after, Rentals).uid !== rental.metadata.uid) return;
      const earlier = rentalOf.get(claim.metadata.uid);
      if (earlier && !world.doomed.has(earlier)) fail(claim.metadata.name);
      rentalOf.set(claim.metadata.uid, rental.metadata.uid);
    });
  },

  "no Offer is oversold"(world, fail) {
    const { api } = world;
    onChange(world, VirtualMachines, ({ before }) => {
      for (const { metadata, spec } of before ? [] : api.all(Offers)) {
        const served = api
          .all(Rentals)
          .filter(
            (rental) =>
              rental.spec.offer === metadata.name && !isDeleting(rental) && api.peek(VirtualMachines, rental.metadata),
          );
        if (served.length > spec.count) fail(metadata.name);
      }
    });
  },

  "no more workers are rented than max"(world, fail) {
    onChange(world, NodeClaims, () => {
      const renting = world.api
        .all(NodeClaims)
        .filter((claim) => isLive(claim) && claim.status?.choice && !claim.spec.adoptJoinedNode);
      if (renting.length > world.api.all(Clusters)[0]?.spec.workers.max)
        fail(renting.map(({ metadata }) => metadata.name).join());
    });
  },

  "no healthy worker with a pod is released"(world, fail) {
    onIntent<KubeObject>(world, ["api.delete"], ({ kind, metadata }) => {
      const [cluster] = world.api.all(Clusters);
      const rental = kind === Rentals.kind && world.api.peek(Rentals, metadata);
      if (!rental || isDeleting(rental) || !cluster || isDeleting(cluster)) return;
      const tenant = world.tenantOf(cluster);
      const name = rental.spec.join.node;
      // Its kubelet may have come back between the deadline and the release.
      const lost = world.api
        .peek(NodeClaims, { namespace: "default", name })
        ?.status?.conditions.some(({ reason }) => reason === "NodeNotReady");
      const healthy = isReady(tenant.api.peek(Nodes, { name })) && tenant.kubelets().some(({ node }) => node === name);
      if (healthy && !lost && tenant.podsOn(name).length > 0) fail(name);
    });
  },

  "a control plane outlasts its workers"(world, fail) {
    onIntent<KubeObject>(world, ["api.delete"], ({ kind, metadata }) => {
      const uid = kind === HostProcesses.kind && metadata.name.endsWith("-etcd") && metadata.labels[LABELS.cluster];
      const cluster = world.api.all(Clusters).find((each) => each.metadata.uid === uid && isDeleting(each));
      const [kubelet] = cluster ? world.tenantOf(cluster).kubelets() : [];
      if (kubelet) fail(kubelet.node);
    });
  },
};
