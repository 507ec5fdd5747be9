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

/** The Rental that a VM was made for, if any. */
export function rentalOf({ rentals }: ManagerContext, vm: VirtualMachine): Rental | undefined {
  const rental = rentals.get(keyOf(vm));
  return rental && controllerOf(vm, Rentals)?.uid === rental.metadata.uid ? rental : undefined;
}

/** The Cluster of this installation whose Rental has a VM's name. It is for waking controllers, and proves nothing. */
export function buyerOfMachine({ rentals, clusters }: ManagerContext, vm: VirtualMachine): Cluster | undefined {
  const rental = rentals.get(keyOf(vm));
  return rental && buyerOf(clusters, rental);
}

/** The pod addresses that a VM may send from, if it is a worker on its cluster's Network. */
export function podSubnetOf(context: ManagerContext, vm: VirtualMachine): string | undefined {
  const rental = rentalOf(context, vm);
  if (!rental) return undefined;
  const cluster = buyerOf(context.clusters, rental);
  return cluster && cluster.status?.site?.network === vm.spec.network ? rental.spec.join.subnet : undefined;
}
