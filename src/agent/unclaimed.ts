import { componentOfUnit, diskID, processID, processUnit, runID, vmmUnit, wireguardUnit } from "../api/host-names.ts";
import { MicroVMs } from "../api/kinds.ts";
import type { KubeObject } from "../api/meta.ts";
import { controllerOf } from "../api/meta.ts";
import type { HostProcess } from "../api/v1alpha1/host-process.ts";
import type { Cache } from "../kube/runtime/cache.ts";
import type { AgentContext } from "./context.ts";

/** What a host holds that no object accounts for. */
export interface Unclaimed {
  units: string[];
  runs: string[];
  processFolders: string[];
  disks: string[];
  /** VMM HostProcesses whose MicroVM is gone. */
  children: HostProcess[];
}

/** Only a "live" answer may be acted on. */
export async function findUnclaimed(context: AgentContext, source: "live" | "cached"): Promise<Unclaimed> {
  const { api, namespace, unitPrefix } = context;
  const list = async <T extends KubeObject>(cache: Cache<T>): Promise<T[]> =>
    source === "live" ? (await api.list(cache.kind, { namespace })).items : cache.list();

  // Units and folders are listed before objects. An object is always created first, so nothing new can seem unclaimed.
  const units = await context.supervisor.list();
  const runs = await context.runs.list();
  const processFolders = await context.launcher.list();
  const diskFolders = await context.diskStore.list();
  const processes = await list(context.processes);
  const microVMs = await list(context.microVMs);
  const disks = await list(context.disks);

  const managed = processes.filter((process) => process.spec.placement === "managed");
  const claimedUnits = [
    wireguardUnit(unitPrefix),
    ...managed.map((process) => processUnit(unitPrefix, process)),
    ...microVMs.map((microVM) => vmmUnit(unitPrefix, runID(microVM))),
  ];
  const parents = new Set(microVMs.map((microVM) => microVM.metadata.uid));
  return {
    units: without(units, claimedUnits).filter((unit) => !componentOfUnit(unitPrefix, unit)),
    runs: without(runs, microVMs.map(runID)),
    processFolders: without(processFolders, processes.map(processID)),
    disks: without(diskFolders, disks.map(diskID)),
    children: processes.filter((process) => {
      const owner = controllerOf(process, MicroVMs);
      return owner !== undefined && !parents.has(owner.uid);
    }),
  };
}

function without(names: string[], claimed: string[]): string[] {
  const claims = new Set(claimed);
  return names.filter((name) => !claims.has(name)).sort();
}
