// How many workers a Cluster should have, and which should go.

import { Clusters, NodeClaims } from "../../../../api/kinds.ts";
import {
  type Condition,
  condition,
  conditionOf,
  controllerOf,
  GROUP,
  isDeleting,
  isReady,
} from "../../../../api/meta.ts";
import type { Reason } from "../../../../api/reasons.ts";
import { LOCAL_PROVIDER, nodeName, subnetIndex } from "../../../../api/tenancy.ts";
import type { Cluster, ClusterStatus } from "../../../../api/v1alpha1/cluster.ts";
import type { MonotonicTime } from "../../../../api/v1alpha1/fields.ts";
import type { NodeClaim } from "../../../../api/v1alpha1/node-claim.ts";
import { elapsedMs, soonest } from "../../../../kube/runtime/deadline.ts";
import { type Notice, normal } from "../../../../kube/runtime/events.ts";
import { type Removal, removal } from "../../../removal.ts";
import { countsTowardMax, numberOf } from "../../node-claim/health.ts";
import { type DaemonSet, isOfDaemonSet, type Node, type Pod } from "../tenant/kinds.ts";
import { backoffLeftMs } from "./failures.ts";
import { type Bin, binOfSize, type Reach } from "./fit.ts";
import { isUnschedulable, pack } from "./pack.ts";
import { isReplaced, nextToRetire } from "./retire.ts";
import { hasLocalData, type Storage } from "./storage.ts";
import { type Worker, workersOf } from "./workers.ts";

/** An annotation on a Node that hearth cordoned, and may therefore uncordon. */
export const CORDONED = `${GROUP}/cordoned`;
const DRAIN_RECHECK_MS = 3000;
const SIZES = ["cpus", "memory", "disk"] as const;

export interface ObservedWorkers extends Storage {
  cluster: Cluster;
  claims: NodeClaim[];
  nodes: Node[];
  pods: Pod[];
  daemonSets: DaemonSet[];
  /** For each cordoned worker on its way out, read live: its unfinished pods, and why one may not be evicted. */
  drains: Record<string, { pods: Pod[]; refusal?: string }>;
  /** By the worker's name. */
  reaches: Record<string, Reach | undefined>;
  now: MonotonicTime;
}

export type ScaleAction =
  | { do: "createClaim"; name: string; volumes?: Reach }
  | { do: "cordon"; node: Node; cordon: boolean }
  | { do: "evict"; pod: Pod }
  | Removal;

export interface ScaleStep {
  status: Pick<ClusterStatus, "lastNode" | "idle" | "draining">;
  actions: ScaleAction[];
  condition: Condition;
  event?: Notice;
  recheckMs?: number;
}

export function decideScale(observed: ObservedWorkers): ScaleStep {
  const { cluster, claims, daemonSets, now } = observed;
  const { min, max, spare, idleSeconds } = cluster.spec.workers;
  const { idle: idleSince = {}, draining: wereDraining = [], failures, lastOldNode = 0 } = cluster.status ?? {};
  const { numbers, lastNode } = freshNumbers(observed);
  const fresh = (index: number): Bin => ({
    ...binOfSize(nodeName(cluster.metadata.name, numbers[index] ?? 0), cluster.spec.workers, daemonSets),
    reach: mayRentLocally(cluster) ? {} : undefined,
  });
  const blank = fresh(0);
  const mayGo = ({ name, node }: Worker): boolean =>
    !hasLocalData({ ...blank, name, labels: node?.metadata.labels ?? {} }, blank, observed) || !node;

  // The workers with the lowest rank are removed first.
  const rank = ({ name, node, pods, claim }: Worker): number =>
    (wereDraining.includes(name) ? -1 : node ? 1 + pods.length : 0) - numberOf(claim) / 1e10;
  // A claim that the Cluster created and that has rented nothing yet costs nothing to cancel, when the size changes or
  // the need goes away.
  const isUnrented = ({ claim }: Worker): boolean =>
    !claim.status?.choice && !claim.spec.adoptJoinedNode && controllerOf(claim, Clusters) !== undefined;
  const isOutgrown = (worker: Worker): boolean =>
    isUnrented(worker) && SIZES.some((field) => worker.claim.spec[field] !== cluster.spec.workers[field]);
  const live = workersOf(observed);
  const all = live.filter((worker) => !isOutgrown(worker)).sort((a, b) => rank(a) - rank(b));
  const surplus = all.filter(mayGo).slice(0, Math.max(0, all.length - max));
  const retirement = surplus.length === 0 ? nextToRetire(cluster, all, mayGo) : {};
  const { worker: retiring } = retirement;
  const workers = all.filter((worker) => !surplus.includes(worker) && worker !== retiring);

  const mayAdd = Math.max(0, max - claims.filter(countsTowardMax).length);
  // Were the old workers' pods moved to one another, no new worker would be proved before the old ones had gone.
  const bins = workers
    .filter(({ claim }) => !retiring || numberOf(claim) > lastOldNode)
    .flatMap(({ bin, node }) => (bin && (!node?.spec?.unschedulable || isOurCordon(node)) ? [bin] : []))
    .reverse();
  const homeless = [...observed.pods.filter(isUnschedulable), ...(retirement.pods ?? [])];
  const packing = pack(homeless, observed, { bins, fresh, mayAdd });
  const idle = workers.filter(({ name, bin, pods }) => bin && pods.length === 0 && !packing.needed.has(name));
  const wanted = Math.max(packing.added.length + Math.max(0, spare - idle.length), min - workers.length);
  const waitMs = backoffLeftMs(failures, now);
  const added = numbers.slice(0, waitMs > 0 ? 0 : Math.min(wanted, mayAdd));

  // A worker that is still being rented has no Node yet. It is not removed as idle until it has joined.
  const removable = Math.max(0, Math.min(workers.length - min, idle.length - spare));
  const candidates =
    removable > 0
      ? idle.filter((worker) => mayGo(worker) && (isReady(worker.node) || !worker.claim.status?.choice))
      : [];
  const idleMs = (name: string): number | undefined => idleSince[name] && elapsedMs(idleSince[name], now);
  const leftMs = (worker: Worker): number => (isUnrented(worker) ? 0 : idleSeconds * 1000 - (idleMs(worker.name) ?? 0));
  const isDue = retiring && (wereDraining.includes(retiring.name) || isReplaced(retirement, packing, workers, min));
  const evicted = [...surplus, ...(isDue ? [retiring] : [])];
  const leaving = [
    ...live.filter(isOutgrown),
    ...evicted,
    ...candidates.filter((worker) => leftMs(worker) <= 0).slice(0, removable),
  ];
  const staying = all.filter((worker) => !leaving.includes(worker));

  const names = added.map((number) => nodeName(cluster.metadata.name, number));
  const begun = leaving.map(({ name }) => name).filter((name) => !wereDraining.includes(name));
  const rechecks = [
    ...candidates.map(leftMs),
    wanted > 0 ? waitMs : 0,
    leaving.length > 0 ? DRAIN_RECHECK_MS : 0,
  ].filter((ms) => ms > 0);
  const refusal = leaving.map(({ name }) => observed.drains[name]?.refusal).find(Boolean);
  const stuck = workers.find(({ claim }) => conditionOf(claim.status, "Ready")?.reason === "NoOffer")?.claim;
  const [unfit] = packing.unfit;
  const lack: [Reason, string | undefined] | false | "" | undefined =
    (wanted > 0 && waitMs > 0 && ["BackOff", failures?.message]) ||
    (stuck && ["NoOffer", stuck.status?.message]) ||
    ((packing.overflows || wanted > mayAdd) && [
      "AtMax",
      `it wants more workers than spec.workers.max, which is ${max}${retiring ? `; ${retiring.name} is drained only once its replacement runs` : ""}`,
    ]) ||
    (unfit && [
      "NoFit",
      `no new worker would run pod ${unfit[0].metadata.namespace}/${unfit[0].metadata.name}: ${unfit[1]}`,
    ]) ||
    (refusal && ["EvictionRefused", refusal]) ||
    (retirement.message && ["Upgrading", retirement.message]);
  return {
    status: {
      lastNode: added.at(-1) ?? lastNode,
      idle:
        candidates.length > 0
          ? Object.fromEntries(
              candidates.map(({ name }) => [name, (idleMs(name) !== undefined && idleSince[name]) || now]),
            )
          : undefined,
      draining: leaving.length > 0 ? leaving.map(({ name }) => name).sort() : undefined,
    },
    actions: [
      ...names.map((name, index): ScaleAction => ({ do: "createClaim", name, volumes: packing.added[index] })),
      ...staying.flatMap(({ node }): ScaleAction[] =>
        node && isOurCordon(node) ? [{ do: "cordon", node, cordon: false }] : [],
      ),
      ...leaving.flatMap((worker) => drain(worker, observed.drains[worker.name], evicted.includes(worker))),
    ],
    condition: lack ? condition("Workers", false, lack[0], lack[1]) : condition("Workers", true, "Enough"),
    event:
      names.length > 0
        ? normal("ScalingUp", `adding ${names.join(", ")}`)
        : begun.length > 0
          ? normal("ScalingDown", `removing ${begun.join(", ")}`)
          : undefined,
    recheckMs: soonest(...rechecks),
  };
}

function mayRentLocally({ spec: { providers = [], denyProviders = [] } }: Cluster): boolean {
  return (providers.length === 0 || providers.includes(LOCAL_PROVIDER)) && !denyProviders.includes(LOCAL_PROVIDER);
}

function isOurCordon({ metadata }: Node): boolean {
  return metadata.annotations?.[CORDONED] !== undefined;
}

/** Numbers for new workers, enough for any `max`. Each is higher than all earlier ones and has a free pod subnet. */
function freshNumbers({ cluster, claims, nodes }: ObservedWorkers): {
  numbers: number[];
  lastNode: number | undefined;
} {
  const lastNode = Math.max(cluster.status?.lastNode ?? 0, ...claims.map(numberOf));
  const taken = new Set([0, ...claims.map((claim) => subnetIndex(numberOf(claim)))]);
  const isFree = (number: number): boolean =>
    !taken.has(subnetIndex(number)) &&
    !nodes.some(({ metadata }) => metadata.name === nodeName(cluster.metadata.name, number));
  return {
    numbers: Array.from({ length: 256 }, (_, index) => lastNode + 1 + index).filter(isFree),
    lastNode: lastNode || undefined,
  };
}

/** A DaemonSet would only replace an evicted pod, so its pods are left to go with the Node once their budgets allow it. */
function drain(
  { claim, node }: Worker,
  state: ObservedWorkers["drains"][string] | undefined,
  mayEvict: boolean,
): ScaleAction[] {
  if (!node) return removal(NodeClaims, claim);
  if (!node.spec?.unschedulable) return [{ do: "cordon", node, cordon: true }];
  if (!state) return [];
  const others = state.pods.filter((pod) => !isOfDaemonSet(pod));
  if (others.length > 0 && !mayEvict) return [];
  // No kubelet is there to finish a pod that was evicted from a broken worker.
  const left = others.filter((pod) => isReady(node) || !isDeleting(pod));
  if (left.length > 0) return left.filter((pod) => !isDeleting(pod)).map((pod) => ({ do: "evict", pod }));
  return state.refusal ? [] : removal(NodeClaims, claim);
}
