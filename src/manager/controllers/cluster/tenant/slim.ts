// Every tenant's objects are kept in the manager's memory, so all that it does not read is left out.
import { type SigningRequest, SigningRequests } from "../../../../api/kinds.ts";
import { GROUP, type KubeObject } from "../../../../api/meta.ts";
import {
  type Container,
  type DaemonSet,
  DaemonSets,
  DEFAULT_CLASS,
  EndpointSlices,
  type Node,
  Nodes,
  type PersistentVolume,
  PersistentVolumes,
  type Pod,
  type PodSpec,
  Pods,
  SELECTED_NODE,
  type Service,
  Services,
  type StorageClass,
  StorageClasses,
  type VolumeClaim,
  VolumeClaims,
} from "./kinds.ts";

/** Far longer than a kubelet's signing request. */
const MOST_REQUEST_LENGTH = 16_384;

function demands({ containers, initContainers, volumes, ...spec }: PodSpec): PodSpec {
  const { nodeName, nodeSelector, affinity, topologySpreadConstraints, tolerations, resources, overhead } = spec;
  const ofContainer = ({ resources, ports, restartPolicy }: Container): Container => ({
    resources,
    ports,
    restartPolicy,
  });
  return {
    nodeName,
    nodeSelector,
    affinity,
    topologySpreadConstraints,
    tolerations,
    resources,
    overhead,
    containers: containers.map(ofContainer),
    initContainers: initContainers?.map(ofContainer),
    volumes: volumes
      ?.filter(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim ?? ephemeral)
      .map(({ ephemeral, ...volume }) => ({ ...volume, ephemeral: ephemeral && {} })),
  };
}

function slimService({ metadata, spec }: Service & { spec: { loadBalancerSourceRanges?: string[] } }): object {
  const { type, ports, sessionAffinity, loadBalancerClass, loadBalancerIP, loadBalancerSourceRanges = [] } = spec;
  if (type !== "LoadBalancer") return { spec: { type } };
  const annotated = metadata.annotations?.["service.beta.kubernetes.io/load-balancer-source-ranges"];
  const ranges = loadBalancerSourceRanges.length > 0 ? loadBalancerSourceRanges : (annotated?.split(",") ?? []);
  const restrictsSources = ranges.length > 0 && !ranges.some((range) => range.trim() === "0.0.0.0/0");
  return { spec: { type, ports, sessionAffinity, loadBalancerClass, loadBalancerIP, restrictsSources } };
}

interface WholeSlice extends KubeObject {
  addressType: string;
  endpoints?: { addresses: string[]; conditions?: { ready?: boolean } }[] | null;
}

function slimSlice({ metadata, addressType, endpoints }: WholeSlice): object {
  const ready = addressType === "IPv4" ? (endpoints ?? []).filter(({ conditions }) => conditions?.ready !== false) : [];
  return {
    service: metadata.labels?.["kubernetes.io/service-name"],
    readyAddresses: ready.flatMap(({ addresses }) => addresses.slice(0, 1)),
    endpoints: undefined,
  };
}

const PARTS: Record<string, (object: never) => object> = {
  [Nodes.kind]: ({ status }: Node) => ({
    status: { conditions: status?.conditions, allocatable: status?.allocatable },
  }),
  [Pods.kind]: ({ spec, status }: Pod) => ({
    spec: demands(spec),
    status: { phase: status?.phase, conditions: status?.conditions?.filter(({ type }) => type === "PodScheduled") },
  }),
  [DaemonSets.kind]: ({ spec: { template } }: DaemonSet) => ({
    spec: { template: { metadata: { labels: template.metadata?.labels }, spec: demands(template.spec) } },
  }),
  [PersistentVolumes.kind]: ({
    spec: { nodeAffinity, capacity, claimRef, persistentVolumeReclaimPolicy },
  }: PersistentVolume) => ({
    spec: { nodeAffinity, capacity, claimRef, persistentVolumeReclaimPolicy },
  }),
  [VolumeClaims.kind]: ({ metadata }: VolumeClaim) => ({ selectedNode: metadata.annotations?.[SELECTED_NODE] }),
  [StorageClasses.kind]: ({ metadata }: StorageClass) => ({
    isDefault: metadata.annotations?.[DEFAULT_CLASS] === "true",
  }),
  [Services.kind]: slimService,
  [EndpointSlices.kind]: slimSlice,
  [SigningRequests.kind]: ({ spec, status }: SigningRequest) => ({
    spec: { ...spec, request: spec.request.slice(0, MOST_REQUEST_LENGTH) },
    status: { conditions: status?.conditions },
  }),
};

export function slim<T extends KubeObject>(object: T): T {
  const own = Object.entries(object.metadata.annotations ?? {}).filter(([name]) => name.startsWith(`${GROUP}/`));
  return {
    ...object,
    metadata: { ...object.metadata, annotations: Object.fromEntries(own) },
    ...PARTS[object.kind]?.(object as never),
  };
}
