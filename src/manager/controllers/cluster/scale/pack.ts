// Finds capacity for the pods that the tenant's scheduler could not place.
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import type { Pod } from "../tenant/kinds.ts";
import { type Bin, put, type Reach, weightOf, whyUnfit } from "./fit.ts";
import { demandOf } from "./resources.ts";
import { type Storage, storageNeedOf } from "./storage.ts";
import { hasAffinity, hasTopologyRules, topologyCheck } from "./topology.ts";

/** Further pods wait until these are placed, so that one tenant's backlog can't hold up the manager. */
const MOST_PODS = 2000;
/** Roughly the number of pod-to-pod comparisons that take a few tenths of a second. */
const MOST_WORK = 3_000_000;

export interface Capacity {
  /** The workers that take pods. */
  bins: Bin[];
  /** Makes the bin of a further worker. */
  fresh(index: number): Bin;
  mayAdd: number;
}

export interface Packing {
  /** The names of the given bins that a pod is meant for. */
  needed: Set<string>;
  /** For each worker to add: the Volumes that it must reach, if any. */
  added: (Reach | undefined)[];
  /** Some pod would fit a worker beyond the limit. */
  overflows: boolean;
  /** Why no new worker would help a pod. */
  unfit: Map<Pod, string>;
}

export function isUnschedulable(pod: Pod): boolean {
  return !pod.spec.nodeName && !isDeleting(pod) && conditionOf(pod.status, "PodScheduled")?.reason === "Unschedulable";
}

/** First fit, largest first. Fills the bins, and adds as many as it may. */
export function pack(pods: Pod[], storage: Storage, { bins, fresh, mayAdd }: Capacity): Packing {
  const packing: Packing = { needed: new Set(), added: [], overflows: false, unfit: new Map() };
  const open = [...bins];
  let next = fresh(0);
  const sized = pods.slice(0, MOST_PODS).map((pod) => ({ pod, demand: demandOf(pod.spec) }));
  sized.sort((a, b) => (b.demand.memory ?? 0) - (a.demand.memory ?? 0) || (b.demand.cpu ?? 0) - (a.demand.cpu ?? 0));
  // A pod that must run beside another comes after it.
  sized.sort((a, b) => Number(hasAffinity(a.pod)) - Number(hasAffinity(b.pod)));
  let work = 0;
  for (const { pod, demand } of sized) {
    const weight = weightOf(pod);
    work += (pod.spec.volumes?.length ?? 0) * (storage.volumes.length + storage.volumeClaims.length);
    if (hasTopologyRules(pod)) for (const { loads } of open) work += weight * (loads.length + 1);
    if (work > MOST_WORK) break;
    const need = storageNeedOf(pod, storage);
    const whyMisplaced = topologyCheck(pod, open);
    const objection = (bin: Bin): string | undefined => {
      work += weight * (bin.loads.length + 1) + bin.weight + (pod.spec.volumes?.length ?? 0);
      if (work > MOST_WORK) return "it is too complex";
      return whyUnfit(bin, pod, demand) ?? need.whyUnmet(bin) ?? whyMisplaced(bin);
    };
    let bin = open.find((each) => !objection(each));
    const why = bin ? undefined : objection(next);
    if (work > MOST_WORK) break;
    if (why) packing.unfit.set(pod, why);
    else if (!bin && packing.added.length >= mayAdd) packing.overflows = true;
    else if (!bin) {
      bin = next;
      open.push(next);
      packing.added.push(undefined);
      next = fresh(packing.added.length);
    }
    if (!bin) continue;
    put(bin, pod);
    if (need.reach) bin.reach = { hostName: need.reach.hostName ?? bin.reach?.hostName };
    if (bins.includes(bin)) packing.needed.add(bin.name);
    else if (need.reach) packing.added[open.indexOf(bin) - bins.length] = bin.reach;
  }
  return packing;
}
