// The parts of a tenant's objects that hearth reads.
import { kind } from "../../../../api/kinds.ts";
import type { CommonStatus, Condition, KubeObject } from "../../../../api/meta.ts";

export type Labels = Record<string, string>;
export type Quantities = Record<string, string>;

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export interface NodeSelector {
  nodeSelectorTerms: { matchExpressions?: Requirement[]; matchFields?: Requirement[] }[];
}

export interface PodTerm {
  labelSelector?: { matchLabels?: Labels; matchExpressions?: Requirement[] };
  namespaces?: string[];
  namespaceSelector?: object;
  topologyKey: string;
}

export interface SpreadRule extends PodTerm {
  maxSkew: number;
  minDomains?: number;
  whenUnsatisfiable: string;
  nodeAffinityPolicy?: string;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface Container {
  resources?: { requests?: Quantities; limits?: Quantities };
  ports?: { hostPort?: number; protocol?: string }[];
  restartPolicy?: string;
}

export interface PodSpec {
  nodeName?: string;
  nodeSelector?: Labels;
  affinity?: {
    nodeAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: NodeSelector };
    podAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: PodTerm[] };
    podAntiAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: PodTerm[] };
  };
  topologySpreadConstraints?: SpreadRule[];
  tolerations?: (Partial<Taint> & { operator?: string })[];
  containers: Container[];
  initContainers?: Container[];
  resources?: Container["resources"];
  overhead?: Quantities;
  volumes?: { name?: string; persistentVolumeClaim?: { claimName: string }; ephemeral?: object }[];
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status?: { phase?: string; conditions?: Condition[] };
}

export interface Node extends KubeObject {
  spec?: { unschedulable?: boolean; taints?: Taint[] };
  status?: CommonStatus & { allocatable?: Quantities };
}

export interface DaemonSet extends KubeObject {
  spec: { template: { metadata?: { labels?: Labels }; spec: PodSpec } };
}

export interface PersistentVolume extends KubeObject {
  spec: {
    nodeAffinity?: { required?: NodeSelector };
    capacity?: Quantities;
    claimRef?: { apiVersion?: string; kind?: string; namespace?: string; name?: string; uid?: string };
    persistentVolumeReclaimPolicy?: string;
    // hearth only writes these.
    accessModes?: string[];
    volumeMode?: string;
    storageClassName?: string;
    mountOptions?: string[];
    local?: { path: string; fsType?: string };
  };
  status?: { phase?: string };
}

export interface VolumeClaim extends KubeObject {
  spec: {
    volumeName?: string;
    storageClassName?: string;
    accessModes?: string[];
    volumeMode?: string;
    resources?: { requests?: Quantities };
    dataSourceRef?: object;
    selector?: object;
  };
  /** From the annotation SELECTED_NODE. */
  selectedNode?: string;
}

export interface StorageClass extends KubeObject {
  provisioner: string;
  parameters?: Record<string, string>;
  reclaimPolicy?: string;
  mountOptions?: string[];
  volumeBindingMode?: string;
  allowVolumeExpansion?: boolean;
  allowedTopologies?: { matchLabelExpressions: { key: string; values: string[] }[] }[];
  /** From the annotation DEFAULT_CLASS. */
  isDefault?: boolean;
}

export interface ServicePort {
  name?: string;
  port: number;
  protocol: string;
  nodePort?: number;
}

export interface Ingress {
  ip?: string;
  ipMode?: string;
  ports?: { port: number; protocol: string }[];
}

export interface Service extends KubeObject {
  spec: {
    type?: string;
    ports?: ServicePort[];
    sessionAffinity?: string;
    loadBalancerClass?: string;
    loadBalancerIP?: string;
    /** From loadBalancerSourceRanges, or the annotation that does the same. */
    restrictsSources?: boolean;
  };
  status?: { loadBalancer?: { ingress?: Ingress[] } };
}

/** As `slim` leaves it. */
export interface EndpointSlice extends KubeObject {
  service?: string;
  ports?: { name?: string; port?: number }[] | null;
  readyAddresses: string[];
}

export const SELECTED_NODE = "volume.kubernetes.io/selected-node";
export const DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class";

export const Services = kind<Service>("Service", "services", true, "v1");
export const EndpointSlices = kind<EndpointSlice>("EndpointSlice", "endpointslices", true, "discovery.k8s.io/v1");
export const StorageClasses = kind<StorageClass>("StorageClass", "storageclasses", false, "storage.k8s.io/v1");
export const Pods = kind<Pod>("Pod", "pods", true, "v1");
export const Nodes = kind<Node>("Node", "nodes", false, "v1");
export const DaemonSets = kind<DaemonSet>("DaemonSet", "daemonsets", true, "apps/v1");
export const PersistentVolumes = kind<PersistentVolume>("PersistentVolume", "persistentvolumes", false, "v1");
export const VolumeClaims = kind<VolumeClaim>("PersistentVolumeClaim", "persistentvolumeclaims", true, "v1");
export const RoleBindings = kind<KubeObject>(
  "ClusterRoleBinding",
  "clusterrolebindings",
  false,
  "rbac.authorization.k8s.io/v1",
);

export function isOfDaemonSet({ metadata }: Pod): boolean {
  return metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === DaemonSets.kind) ?? false;
}

export function hasFinished({ status }: Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

/** A generic ephemeral volume has a claim too, which is named after its pod. */
export function claimNamesOf({ metadata, spec }: Pod): string[] {
  return (spec.volumes ?? []).flatMap(
    ({ name, persistentVolumeClaim, ephemeral }) =>
      persistentVolumeClaim?.claimName ?? (ephemeral ? `${metadata.name}-${name}` : []),
  );
}
