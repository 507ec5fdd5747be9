// Finds capacity for the pods that the tenant's scheduler could not place.
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import type { PersistentVolume, Pod, VolumeClaim } from "../tenant/kinds.ts";
import { type Bin, put, selects, weightOf, whyUnfit } from "./fit.ts";
import { demandOf } from "./resources.ts";

/** Further pods wait until these are placed, so that one tenant's backlog can't hold up the manager. */
const MOST_PODS = 2000;
/** Roughly the number of pod-to-pod comparisons that take a few tenths of a second. */
const MOST_WORK = 3_000_000;

export interface Storage {
  volumes: PersistentVolume[];
  volumeClaims: VolumeClaim[];
}

export interface Packing {
  /** The names of the given bins that a pod is meant for. */
  needed: Set<string>;
  added: number;
  /** Some pod would fit a worker beyond the limit. */
  overflows: boolean;
  /** The first pod that no new worker would help. */
  unfit?: string;
}

export function isUnschedulable(pod: Pod): boolean {
  return !pod.spec.nodeName && !isDeleting(pod) && conditionOf(pod.status, "PodScheduled")?.reason === "Unschedulable";
}

/** First fit, largest first. Fills `bins`, and adds up to `mayAdd` more from `fresh`. */
export function pack(
  pods: Pod[],
  storage: Storage,
  bins: Bin[],
  fresh: (index: number) => Bin,
  mayAdd: number,
): Packing {
  const packing: Packing = { needed: new Set(), added: 0, overflows: false };
  const open = [...bins];
  let next = fresh(0);
  const sized = pods.slice(0, MOST_PODS).map((pod) => ({ pod, demand: demandOf(pod.spec) }));
  sized.sort((a, b) => (b.demand.memory ?? 0) - (a.demand.memory ?? 0) || (b.demand.cpu ?? 0) - (a.demand.cpu ?? 0));
  let work = 0;
  for (const { pod, demand } of sized) {
    const weight =
      weightOf(pod) + (pod.spec.volumes?.length ?? 0) * (storage.volumes.length + storage.volumeClaims.length);
    const objection = (bin: Bin): string | undefined => {
      work += weight * (bin.loads.length + 1) + bin.weight;
      return work > MOST_WORK ? "it is too complex" : (whyUnfit(bin, pod, demand) ?? whyNoStorage(pod, bin, storage));
    };
    const bin = open.find((each) => !objection(each));
    const why = bin ? undefined : objection(next);
    if (work > MOST_WORK) break;
    if (bin) {
      put(bin, pod);
      if (bins.includes(bin)) packing.needed.add(bin.name);
    } else if (why)
      packing.unfit ??= `no new worker would run pod ${pod.metadata.namespace}/${pod.metadata.name}: ${why}`;
    else if (packing.added >= mayAdd) packing.overflows = true;
    else {
      put(next, pod);
      open.push(next);
      next = fresh(++packing.added);
    }
  }
  return packing;
}

function whyNoStorage({ metadata, spec }: Pod, bin: Bin, { volumes, volumeClaims }: Storage): string | undefined {
  for (const name of (spec.volumes ?? []).flatMap(
    ({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? [],
  )) {
    const claim = volumeClaims.find(
      (each) => each.metadata.name === name && each.metadata.namespace === metadata.namespace,
    );
    if (!claim?.spec.volumeName && !claim?.spec.storageClassName)
      return `its PersistentVolumeClaim "${name}" has no volume or class`;
    const volume = volumes.find((each) => each.metadata.name === claim.spec.volumeName);
    if (!selects(volume?.spec.nodeAffinity?.required, bin))
      return `its PersistentVolumeClaim "${name}" is tied to other nodes`;
  }
  return undefined;
}

/** Whether a PersistentVolume that is in use, or was kept after use, is tied to this node and could be on no new one. */
export function hasLocalData(bin: Bin, blank: Bin, { volumes }: Storage): boolean {
  return volumes.some(({ spec, status }) => {
    const selector = spec.nodeAffinity?.required;
    return status?.phase !== "Available" && selects(selector, bin) && !selects(selector, blank);
  });
}
