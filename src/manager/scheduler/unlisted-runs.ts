// The VMs of a shard of kcp that was away when the manager began are in no cache. Their runs still take up their hosts.

import { hasEnded } from "../../api/health.ts";
import { hostOf, parentOf } from "../../api/names.ts";
import { portsClash } from "../../api/published-port.ts";
import type { ManagerContext } from "../context.ts";
import type { Candidate } from "./place.ts";

/** Returns a function that adds those runs to a host's use. */
export function countUnlistedRuns({ api, microVMs, vms }: ManagerContext): (candidate: Candidate) => Candidate {
  if (!api.shards?.leftOut?.length) return (candidate) => candidate;
  const tenantsRunsOn = microVMs.index((run) => [
    parentOf(run)?.key.workspace && !hasEnded(run) ? hostOf(run) : undefined,
  ]);
  return ({ host, usedBytes, usedCpus, isTaken }) => {
    const runs = tenantsRunsOn(host.metadata.name).filter((run) => !vms.withUID(parentOf(run)?.uid ?? ""));
    const awake = runs.filter(({ status }) => !status?.saved);
    return {
      host,
      usedBytes: awake.reduce((sum, { spec }) => sum + spec.memoryBytes, usedBytes),
      usedCpus: awake.reduce((sum, { spec }) => sum + spec.cpus, usedCpus),
      isTaken: (port) =>
        isTaken(port) ||
        runs.some(({ spec, status }) => (status?.ports ?? spec.ports)?.some((used) => portsClash(port, used))),
    };
  };
}
