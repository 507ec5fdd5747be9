// How much of each of a ResourceQuota's limits is in use, counted as the manager counts it.
import type { ResourceQuota } from "../../../api/kinds.ts";
import type { KubeObject } from "../../../api/meta.ts";
import { type Limit, limitsOf, useOfSnapshot, useOfVM, useOfVolume } from "../../../api/quota.ts";
import type { World } from "./world.ts";

export function quotaUse(quota: ResourceQuota, world: World): (Limit & { used: number })[] {
  const isCounted = ({ metadata }: KubeObject): boolean => metadata.namespace === quota.metadata.namespace;
  const uses = [
    ...world.list("VirtualMachine").filter(isCounted).map(useOfVM),
    ...world.list("Volume").filter(isCounted).map(useOfVolume),
    ...world.list("Snapshot").filter(isCounted).map(useOfSnapshot),
  ];
  return limitsOf(quota).map((limit) => ({
    ...limit,
    used: uses.reduce((sum, use) => sum + use[limit.measure], limit.usedByKubernetes),
  }));
}
