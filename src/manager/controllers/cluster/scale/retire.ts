// After an upgrade, the old workers are replaced one at a time. Each goes only once its pods have somewhere to run.
import { isDeleting, isReady } from "../../../../api/meta.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import { numberOf } from "../../node-claim/health.ts";
import type { Pod } from "../tenant/kinds.ts";
import type { Packing } from "./pack.ts";
import type { Worker } from "./workers.ts";

export interface Retirement {
  worker?: Worker;
  /** Its pods, which need room on others. */
  pods?: Pod[];
  /** Set while there are old workers. */
  message?: string;
}

export function nextToRetire({ status }: Cluster, workers: Worker[], mayGo: (worker: Worker) => boolean): Retirement {
  const { lastOldNode = 0, draining = [] } = status ?? {};
  const old = workers
    .filter(({ claim }) => numberOf(claim) <= lastOldNode)
    .sort((a, b) => numberOf(a.claim) - numberOf(b.claim));
  function whyKept(worker: Worker): string | undefined {
    const bare = worker.pods.find(({ metadata }) => !metadata.ownerReferences?.some(({ controller }) => controller));
    if (bare) return `nothing would create pod ${bare.metadata.namespace}/${bare.metadata.name} again`;
    return mayGo(worker) ? undefined : "it has local data";
  }
  const movable = old.filter((worker) => !whyKept(worker));
  const worker = movable.find(({ name }) => draining.includes(name)) ?? movable[0];
  if (!worker) return { message: old[0] && `${old[0].name} is not replaced, since ${whyKept(old[0])}` };
  const message = `replacing ${worker.name}, with ${old.length - 1} more to go`;
  return { worker, pods: worker.pods.filter((pod) => !isDeleting(pod)), message };
}

/** `others` are the workers that stay. */
export function isReplaced({ pods = [] }: Retirement, packing: Packing, others: Worker[], min: number): boolean {
  const ready = others.filter(({ node }) => isReady(node)).map(({ name }) => name);
  const hasRoom = packing.added.length === 0 && !packing.overflows && !pods.some((pod) => packing.unfit.has(pod));
  return hasRoom && ready.length >= min && [...packing.needed].every((name) => ready.includes(name));
}
