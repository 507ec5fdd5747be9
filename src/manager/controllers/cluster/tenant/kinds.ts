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
    podAntiAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: PodTerm[] };
  };
  tolerations?: (Partial<Taint> & { operator?: string })[];
  containers: Container[];
  initContainers?: Container[];
  resources?: Container["resources"];
  overhead?: Quantities;
  volumes?: { persistentVolumeClaim?: { claimName: string } }[];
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
  spec: { nodeAffinity?: { required?: NodeSelector } };
  status?: { phase?: string };
}

export interface VolumeClaim extends KubeObject {
  spec: { volumeName?: string; storageClassName?: string };
}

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
