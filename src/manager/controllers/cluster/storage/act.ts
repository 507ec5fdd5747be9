import { VirtualMachines, Volumes } from "../../../../api/kinds.ts";
import { beside, keyOf } from "../../../../api/meta.ts";
import { ANNOTATIONS, FINALIZERS, LABELS } from "../../../../api/names.ts";
import { NODE_LABELS, PROVISIONER, STORAGE_CLASS, volumeLabel, volumeNameFor } from "../../../../api/tenant-names.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import type { Api, Draft } from "../../../../kube/client/api.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import {
  DEFAULT_CLASS,
  Nodes,
  type PersistentVolume,
  PersistentVolumes,
  SELECTED_NODE,
  StorageClasses,
  VolumeClaims,
} from "../tenant/kinds.ts";
import type { AttachmentAction } from "./attachments.ts";
import type { ClaimAction } from "./claims.ts";

export type StorageAction = ClaimAction | AttachmentAction | { do: "createClass"; isDefault: boolean };

/** `api` is hearth's own API server, and `tenant` the Cluster's. */
export async function actOnStorage(api: Api, tenant: Api, action: StorageAction, cluster: Cluster): Promise<unknown> {
  switch (action.do) {
    case "createClass":
      return tenant.create(StorageClasses, {
        metadata: { name: STORAGE_CLASS, annotations: { [DEFAULT_CLASS]: `${action.isDefault}` } },
        provisioner: PROVISIONER,
        volumeBindingMode: "WaitForFirstConsumer",
        allowVolumeExpansion: true,
        allowedTopologies: [{ matchLabelExpressions: [{ key: NODE_LABELS.takesVolumes, values: ["true"] }] }],
      });
    // It has no owner reference, so that its data outlasts a Cluster that is removed by force.
    case "createVolume":
      return api.create(Volumes, {
        workspace: cluster.workspace,
        metadata: {
          name: volumeNameFor(cluster, action.name),
          namespace: cluster.metadata.namespace,
          labels: { [LABELS.cluster]: cluster.metadata.uid },
          annotations: { [ANNOTATIONS.persistentVolume]: action.name },
          finalizers: [FINALIZERS.volume],
        },
        spec: { size: formatBytes(action.sizeBytes), hostName: action.hostName },
      });
    case "notePolicy":
      return notePolicy(api, action.volume, action.policy);
    case "growVolume": {
      const { uid } = action.volume.metadata;
      return api.patch(Volumes, keyOf(action.volume), {
        metadata: { uid },
        spec: { size: formatBytes(action.sizeBytes) },
      });
    }
    case "deleteVolume":
      return api.delete(Volumes, action.volume);
    // A worker that was started beside a Volume is free to move from now on, since its Volumes move with it.
    case "setVolumes": {
      const { resourceVersion } = action.vm.metadata;
      const spec = { volumes: action.volumes.length > 0 ? action.volumes : null, hostName: null };
      return api.patch(VirtualMachines, keyOf(action.vm), { metadata: { resourceVersion }, spec });
    }
    case "createPersistentVolume":
      return tenant.create(PersistentVolumes, draftPersistentVolume(action));
    case "setCapacity": {
      const { uid } = action.persistentVolume.metadata;
      const spec = { capacity: { storage: formatBytes(action.sizeBytes) } };
      return tenant.patch(PersistentVolumes, keyOf(action.persistentVolume), { metadata: { uid }, spec });
    }
    case "deletePersistentVolume":
      return tenant.delete(PersistentVolumes, action.persistentVolume);
    case "releasePersistentVolume": {
      const { name, resourceVersion, finalizers = [] } = action.persistentVolume.metadata;
      // The cache may not show its Volume yet.
      const volume = await api.get(Volumes, beside(cluster, volumeNameFor(cluster, name)));
      if (volume && action.persistentVolume.spec.persistentVolumeReclaimPolicy === "Delete") return undefined;
      const metadata = { resourceVersion, finalizers: finalizers.filter((each) => each !== PROVISIONER) };
      return tenant.patch(PersistentVolumes, keyOf(action.persistentVolume), { metadata });
    }
    case "reschedule": {
      const { resourceVersion } = action.claim.metadata;
      const metadata = { resourceVersion, annotations: { [SELECTED_NODE]: null } };
      return tenant.patch(VolumeClaims, keyOf(action.claim), { metadata });
    }
    case "label":
      return tenant.patch(Nodes, keyOf(action.node), {
        metadata: { uid: action.node.metadata.uid, labels: action.labels },
      });
  }
}

export function notePolicy(api: Api, volume: Volume, policy: string): Promise<unknown> {
  const annotations = { [ANNOTATIONS.reclaimPolicy]: policy };
  return api.patch(Volumes, keyOf(volume), { metadata: { uid: volume.metadata.uid, annotations } });
}

/** To the kubelet it is a local disk, which the kubelet formats, mounts and grows by itself. */
function draftPersistentVolume({
  name,
  volume,
  claim,
  storageClass,
}: Extract<ClaimAction, { do: "createPersistentVolume" }>): Draft<PersistentVolume> {
  const { accessModes, volumeMode } = claim.spec;
  const { namespace, name: claimName, uid } = claim.metadata;
  const onItsHost = { matchExpressions: [{ key: volumeLabel(name), operator: "Exists" }] };
  return {
    metadata: { name, finalizers: [PROVISIONER], annotations: { "pv.kubernetes.io/provisioned-by": PROVISIONER } },
    spec: {
      accessModes,
      volumeMode,
      capacity: { storage: volume.spec.size },
      claimRef: { apiVersion: "v1", kind: VolumeClaims.kind, namespace, name: claimName, uid },
      storageClassName: storageClass.metadata.name,
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
      mountOptions: storageClass.mountOptions,
      local: {
        path: `/dev/disk/by-volume/${volume.metadata.name}`,
        fsType: volumeMode === "Block" ? undefined : "ext4",
      },
      nodeAffinity: { required: { nodeSelectorTerms: [onItsHost] } },
    },
  };
}
