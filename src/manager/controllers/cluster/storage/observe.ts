// A Cluster's Volumes, and the workers that can attach them.
import { beside, isDeleting } from "../../../../api/meta.ts";
import { ANNOTATIONS, LABELS } from "../../../../api/names.ts";
import { rentalName } from "../../../../api/tenancy.ts";
import { volumeNameFor } from "../../../../api/tenant-names.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { NodeClaim } from "../../../../api/v1alpha1/node-claim.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import type { ManagerContext } from "../../../context.ts";
import { byClusterUID } from "../../../indexes.ts";
import { rentalOf } from "../../market/rental/own.ts";

export function persistentVolumeOf({ metadata }: Volume): string {
  return metadata.annotations?.[ANNOTATIONS.persistentVolume] ?? "";
}

/** Anyone can put the label on a Volume, so its place and name must fit too. */
export function isVolumeOf(cluster: Cluster, volume: Volume): boolean {
  const { name, namespace, labels } = volume.metadata;
  return (
    labels?.[LABELS.cluster] === cluster.metadata.uid &&
    volume.workspace === cluster.workspace &&
    namespace === cluster.metadata.namespace &&
    name === volumeNameFor(cluster, persistentVolumeOf(volume))
  );
}

/** By the names of their PersistentVolumes. */
export function volumesOf({ volumes }: ManagerContext, cluster: Cluster): Map<string, Volume> {
  const own = volumes
    .index(byClusterUID)(cluster.metadata.uid)
    .filter((volume) => isVolumeOf(cluster, volume));
  return new Map(own.map((volume) => [persistentVolumeOf(volume), volume]));
}

export function hostOfVolume({ spec, status }: Volume): string | undefined {
  return status?.hostName ?? spec.hostName;
}

/** A worker's VM, if it is in this installation. */
export function machineOfClaim(
  context: ManagerContext,
  cluster: Cluster,
  claim: NodeClaim,
): VirtualMachine | undefined {
  const vm = context.vms.get(beside(cluster, rentalName(cluster.metadata.uid, claim.metadata.name)));
  return vm && rentalOf(context, vm) && !isDeleting(vm) ? vm : undefined;
}
