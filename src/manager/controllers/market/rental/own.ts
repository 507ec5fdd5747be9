// Recognises the Rentals of this installation's own Clusters, which get extra rights. The link can't be forged: users
// can't write Rentals, and foreign buyers can't write Clusters.

import { Rentals } from "../../../../api/kinds.ts";
import { controllerOf, keyOf } from "../../../../api/meta.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { Rental } from "../../../../api/v1alpha1/rental.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Cache } from "../../../../kube/runtime/cache.ts";
import type { ManagerContext } from "../../../context.ts";

export function isBuyerOf({ metadata, workspace }: Cluster, rental: Rental): boolean {
  const isBeside = metadata.namespace === rental.metadata.namespace && workspace === rental.workspace;
  return isBeside && metadata.uid === rental.spec.clusterUID;
}

export function buyerOf(clusters: Cache<Cluster>, rental: Rental): Cluster | undefined {
  const cluster = clusters.withUID(rental.spec.clusterUID);
  return cluster && isBuyerOf(cluster, rental) ? cluster : undefined;
}

/** The pod addresses that a VM may send from, if it is a worker on its cluster's Network. */
export function podSubnetOf({ rentals, clusters }: ManagerContext, vm: VirtualMachine): string | undefined {
  const rental = rentals.get(keyOf(vm));
  if (!rental || controllerOf(vm, Rentals)?.uid !== rental.metadata.uid) return undefined;
  const cluster = buyerOf(clusters, rental);
  return cluster && cluster.status?.site?.network === vm.spec.network ? rental.spec.join.subnet : undefined;
}
