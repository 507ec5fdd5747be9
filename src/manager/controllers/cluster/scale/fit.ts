// Whether a pod fits a worker, taken by itself.

import { WORKER_RESERVE_MIB } from "../../../../api/tenancy.ts";
import { ARCHITECTURE } from "../../../../system/architecture.ts";
import { MIB, wholeMebibytes } from "../../../../system/quantity.ts";
import type { DaemonSet, Labels, Node, NodeSelector, PodSpec, PodTerm, Requirement, Taint } from "../tenant/kinds.ts";
import { type Amounts, amountsOf, combine, demandOf, hostPortsOf } from "./resources.ts";

export const HOSTNAME = "kubernetes.io/hostname";
const PODS_PER_NODE = 110;
/**
 * Slightly more than the guest's kernel, image and eviction thresholds take, so that a pod that fits the estimate fits
 * the real worker.
 */
const OVERHEAD = { memoryShare: 0.03, memoryMiB: 48, diskShare: 0.15, diskMiB: 64 };

export interface Size {
  cpus: number;
  memory: string;
  disk: string;
}

export interface Load {
  metadata?: { namespace?: string; labels?: Labels };
  spec: PodSpec;
}

/** The Volumes that a worker can attach: those of one host, or of any while it has no host. */
export interface Reach {
  hostName?: string;
}

/** A worker as it is, or as it will be. */
export interface Bin {
  name: string;
  labels: Labels;
  taints: Taint[];
  free: Amounts;
  /** Absent if it can attach no Volume. */
  reach?: Reach;
  loads: Load[];
  /** The sum of `weightOf` over the loads. */
  weight: number;
}

export function binOfNode({ metadata, spec, status }: Node, loads: Load[]): Bin {
  // These taints lag behind the Ready condition and the cordon, which the caller checks directly.
  const taints =
    spec?.taints?.filter(({ key }) => !/^node\.kubernetes\.io\/(not-ready|unreachable|unschedulable)$/.test(key)) ?? [];
  const bin = {
    name: metadata.name,
    labels: metadata.labels ?? {},
    taints,
    free: amountsOf(status?.allocatable),
    loads: [],
    weight: 0,
  };
  for (const load of loads) put(bin, load);
  return bin;
}

export function binOfSize(name: string, { cpus, memory, disk }: Size, daemonSets: DaemonSet[]): Bin {
  const left = (size: string, share: number, mebibytes: number): string =>
    `${Math.floor(wholeMebibytes(size) * (1 - share) - mebibytes * MIB)}`;
  const free = amountsOf({
    cpu: `${cpus}`,
    memory: left(memory, OVERHEAD.memoryShare, OVERHEAD.memoryMiB + WORKER_RESERVE_MIB),
    "ephemeral-storage": left(disk, OVERHEAD.diskShare, OVERHEAD.diskMiB),
    pods: `${PODS_PER_NODE}`,
  });
  const platform = ["", "beta."].flatMap((prefix) => [
    [`${prefix}kubernetes.io/os`, "linux"],
    [`${prefix}kubernetes.io/arch`, ARCHITECTURE.go],
  ]);
  const bin: Bin = {
    name,
    labels: { ...Object.fromEntries(platform), [HOSTNAME]: name },
    taints: [],
    free,
    loads: [],
    weight: 0,
  };
  for (const { metadata, spec } of daemonSets) {
    const load = { metadata: { ...spec.template.metadata, namespace: metadata.namespace }, spec: spec.template.spec };
    if (!whyUnfit(bin, load)) put(bin, load);
  }
  return bin;
}

export function put(bin: Bin, load: Load): void {
  bin.free = combine(bin.free, demandOf(load.spec), (free, asked) => free - asked);
  bin.loads.push(load);
  bin.weight += weightOf(load);
}

/** An estimate of the work of checking a pod's scheduling rules. */
export function weightOf({ spec: { affinity, tolerations, nodeSelector, topologySpreadConstraints } }: Load): number {
  return Math.ceil(JSON.stringify([affinity, tolerations, nodeSelector, topologySpreadConstraints]).length / 300);
}

/** `demand` is the load's, for callers that try it on many bins. */
export function whyUnfit(bin: Bin, load: Load, demand = demandOf(load.spec)): string | undefined {
  const { spec } = load;
  const short = Object.entries(demand).find(([name, amount]) => amount > 0 && amount > (bin.free[name] ?? 0));
  if (short) return `it asks for more ${short[0]} than a worker has free`;
  if (!isSelectedBy(spec, bin)) return "it selects other nodes";
  if (bin.taints.some((taint) => taint.effect !== "PreferNoSchedule" && !tolerates(spec, taint)))
    return "it does not tolerate a taint";
  const ports = hostPortsOf(spec);
  if (ports.length > 0 && bin.loads.some((other) => hostPortsOf(other.spec).some((port) => ports.includes(port))))
    return "its host port is taken";
  return bin.loads.some((other) => shuns(load, other) || shuns(other, load))
    ? "it may not share a node with a DaemonSet's pod"
    : undefined;
}

export function isSelectedBy({ nodeSelector, affinity }: PodSpec, bin: Bin): boolean {
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return hasLabels(bin.labels, nodeSelector) && selects(required, bin);
}

export function selects(selector: NodeSelector | undefined, { name, labels }: Pick<Bin, "name" | "labels">): boolean {
  return (
    selector?.nodeSelectorTerms.some(
      ({ matchExpressions = [], matchFields = [] }) =>
        matchExpressions.length + matchFields.length > 0 &&
        meets(labels, matchExpressions) &&
        meets({ "metadata.name": name }, matchFields),
    ) ?? true
  );
}

function hasLabels(labels: Labels, wanted: Labels = {}): boolean {
  return Object.entries(wanted).every(([key, value]) => labels[key] === value);
}

function meets(labels: Labels, requirements: Requirement[] = []): boolean {
  return requirements.every(({ key, operator, values = [] }) => {
    const value = labels[key];
    const isIn = value !== undefined && values.includes(value);
    const mine = Number(value);
    const theirs = Number(values[0]);
    return {
      In: isIn,
      NotIn: !isIn,
      Exists: value !== undefined,
      DoesNotExist: value === undefined,
      Gt: mine > theirs,
      Lt: mine < theirs,
    }[operator];
  });
}

function tolerates({ tolerations = [] }: PodSpec, taint: Taint): boolean {
  return tolerations.some(
    ({ key, operator, value = "", effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || value === (taint.value ?? "")),
  );
}

/** Whether a pod's anti-affinity excludes `other` from its node. */
function shuns(load: Load, other: Load): boolean {
  const terms = load.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return terms.some((term) => term.topologyKey === HOSTNAME && matchesTerm(load, term, other));
}

/** Whether a term of one pod's names another pod. Any namespace selector is assumed to match. */
export function matchesTerm(
  { metadata }: Load,
  { labelSelector, namespaces, namespaceSelector }: PodTerm,
  other: Load,
): boolean {
  const { namespace, labels = {} } = other.metadata ?? {};
  return (
    (namespaceSelector !== undefined || (namespaces ?? [metadata?.namespace]).includes(namespace)) &&
    labelSelector !== undefined &&
    hasLabels(labels, labelSelector.matchLabels) &&
    meets(labels, labelSelector.matchExpressions)
  );
}
