import { isReady } from "../../../../api/meta.ts";
import type { NodeClaim } from "../../../../api/v1alpha1/node-claim.ts";
import { isLive } from "../../node-claim/health.ts";
import { type DaemonSet, hasFinished, isOfDaemonSet, type Node, type Pod } from "../tenant/kinds.ts";
import { type Bin, binOfNode, binOfSize, type Reach } from "./fit.ts";

export interface Worker {
  name: string;
  claim: NodeClaim;
  node?: Node;
  /** Absent if the worker is broken. */
  bin?: Bin;
  /** Its unfinished pods that do not belong to a DaemonSet. */
  pods: Pod[];
}

interface Fleet {
  claims: NodeClaim[];
  nodes: Node[];
  pods: Pod[];
  daemonSets: DaemonSet[];
  reaches: Record<string, Reach | undefined>;
}

export function workersOf({ claims, nodes, pods, daemonSets, reaches }: Fleet): Worker[] {
  const podsOn = new Map(nodes.map(({ metadata }): [string, Pod[]] => [metadata.name, []]));
  for (const pod of pods) if (pod.spec.nodeName && !hasFinished(pod)) podsOn.get(pod.spec.nodeName)?.push(pod);
  return claims.filter(isLive).map((claim) => {
    const { name } = claim.metadata;
    const node = nodes.find(({ metadata }) => metadata.name === name);
    const loads = podsOn.get(name) ?? [];
    const arriving = claim.status?.phase !== "Running" && !claim.spec.adoptJoinedNode;
    const bin =
      node && isReady(node) ? binOfNode(node, loads) : arriving ? binOfSize(name, claim.spec, daemonSets) : undefined;
    const reach = name in reaches ? reaches[name] : (claim.spec.volumes ?? {});
    return { name, claim, node, bin: bin && { ...bin, reach }, pods: loads.filter((pod) => !isOfDaemonSet(pod)) };
  });
}
