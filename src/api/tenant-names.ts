// The names that hearth uses inside a tenant cluster.
import { GROUP } from "./meta.ts";
import { shortID } from "./names.ts";
import type { Cluster } from "./v1alpha1/cluster.ts";

export const STORAGE_CLASS = "hearth";
/** The provisioner of that class, and the finalizer of its PersistentVolumes. */
export const PROVISIONER = `${GROUP}/volume`;

export const NODE_LABELS = {
  /** Set by a kubelet whose image can format and grow a disk. */
  formatsDisks: `${GROUP}/formats-disks`,
  /** Set by the manager on a worker that can take a new Volume. */
  takesVolumes: `${GROUP}/takes-volumes`,
} as const;

/**
 * Each Volume has a label of its own, which is on the workers of its host. A PersistentVolume's node affinity can't
 * change, and a Volume's host can.
 */
export const VOLUME_LABEL_PREFIX = `volume.${GROUP}/`;

export function volumeLabel(persistentVolume: string): string {
  return VOLUME_LABEL_PREFIX + shortID(persistentVolume);
}

/** The Volume behind a PersistentVolume. No name that a tenant picks leads to another's. */
export function volumeNameFor({ metadata }: Cluster, persistentVolume: string): string {
  return `${metadata.name}-pv-${shortID(`${metadata.uid}/${persistentVolume}`)}`;
}

export function revocationsOf({ status }: Cluster): number {
  return status?.kubeconfigs?.revocations ?? 0;
}

/** The group of the kubeconfigs that are issued now. A revocation gives their rights to a new group. */
export function adminsGroup(cluster: Cluster): string {
  return `hearth:admins:${revocationsOf(cluster)}`;
}
