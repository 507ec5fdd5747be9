// Every tenant's objects are kept in the manager's memory, so all that it does not read is left out.
import { type SigningRequest, SigningRequests } from "../../../../api/kinds.ts";
import { GROUP, type KubeObject } from "../../../../api/meta.ts";
import {
  type Container,
  type DaemonSet,
  DaemonSets,
  type Node,
  Nodes,
  type PersistentVolume,
  PersistentVolumes,
  type Pod,
  type PodSpec,
  Pods,
  type VolumeClaim,
  VolumeClaims,
} from "./kinds.ts";

/** Far longer than a kubelet's signing request. */
const MOST_REQUEST_LENGTH = 16_384;

function demands({ containers, initContainers, volumes, ...spec }: PodSpec): PodSpec {
  const { nodeName, nodeSelector, affinity, tolerations, resources, overhead } = spec;
  const ofContainer = ({ resources, ports, restartPolicy }: Container): Container => ({
    resources,
    ports,
    restartPolicy,
  });
  return {
    nodeName,
    nodeSelector,
    affinity,
    tolerations,
    resources,
    overhead,
    containers: containers.map(ofContainer),
    initContainers: initContainers?.map(ofContainer),
    volumes: volumes?.filter((volume) => volume.persistentVolumeClaim),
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
  [PersistentVolumes.kind]: ({ spec }: PersistentVolume) => ({ spec: { nodeAffinity: spec.nodeAffinity } }),
  [VolumeClaims.kind]: ({ spec: { volumeName, storageClassName } }: VolumeClaim) => ({
    spec: { volumeName, storageClassName },
  }),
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
