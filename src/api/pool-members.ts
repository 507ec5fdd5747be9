// What makes a VM a Pool's, where the manager and its clients must agree.

import { isCurrent, isDeleting, isReady } from "./meta.ts";
import { LABELS } from "./names.ts";
import type { MicroVM } from "./v1alpha1/microvm.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

/** A claim removes the pool's label. Putting that back does not return the VM. */
export function isUnclaimed({ metadata: { labels = {} }, status }: VirtualMachine): boolean {
  const hasRunOutsidePool = status?.runs !== undefined && !status.pooled;
  return LABELS.pool in labels && LABELS.revision in labels && status?.claimedAt === undefined && !hasRunOutsidePool;
}

/** Whether it is as its template made it, and on its first run. */
export function isPristine({ metadata, spec, status }: VirtualMachine, revision: string | undefined): boolean {
  const isFirstRun = (status?.runs ?? 0) <= 1 && !status?.run?.end;
  return metadata.labels?.[LABELS.revision] === revision && isFirstRun && spec.action === "start";
}

export function isClaimable(vm: VirtualMachine, revision: string | undefined): boolean {
  return isUnclaimed(vm) && isPristine(vm, revision) && isReady(vm) && isCurrent(vm) && !isDeleting(vm);
}

/** The name that its user knows it by. */
export function givenName({ metadata }: VirtualMachine): string {
  return metadata.labels?.[LABELS.name] ?? metadata.name;
}

/** Whether its run has yet to be told of the claim. */
export function isBeingClaimed(vm: VirtualMachine, microVM: MicroVM | undefined): boolean {
  return microVM?.spec.pooled === true && !isUnclaimed(vm);
}
