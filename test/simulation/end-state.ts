// What a settled world has come to.
import { hasEnded } from "../../src/api/health.ts";
import { componentOfUnit, diskID, processID, processUnit, runID, vmmUnit } from "../../src/api/host-names.ts";
import {
  Clusters,
  Disks,
  Events,
  HostProcesses,
  Hosts,
  Leases,
  MicroVMs,
  Migrations,
  ResourceQuotas,
  Secrets,
} from "../../src/api/kinds.ts";
import { type CommonStatus, controllerOf, isCurrent, isDeleting, type Resource } from "../../src/api/meta.ts";
import { parentOf } from "../../src/api/names.ts";
import { Nodes, RoleBindings } from "../../src/manager/controllers/cluster/tenant/kinds.ts";
import { IMPOSTOR } from "./faults.ts";
import { PREFIX, type SimulatedHost } from "./host.ts";
import type { World } from "./world.ts";

type Any = Resource<unknown, CommonStatus & { phase?: string; lostReason?: string }>;

function objectsOf({ api }: World): Any[] {
  return (api.all() as Any[]).filter(
    ({ kind }) => ![Events, Leases, ResourceQuotas].some((other) => other.kind === kind),
  );
}

export function plainName(name: string): string {
  return name
    .replace(/^(warm-[0-9a-f]{10})-\d+/, "$1")
    .replace(/-\d+$/, (end) => (/-[0-9a-f]{10}-\d+$/.test(name) ? "" : end))
    .replace(/-[0-9a-f]{8,12}\b/g, "")
    .replace(/(-node|-pki-)\d+/, "$1");
}

/** One line for each object and unit, without what may differ between two good runs: ids, counts and times. */
export function endState(world: World): string[] {
  // A run that has ended does not get its Secret again.
  const hasEndedRun = ({ metadata }: Any) => hasEnded(world.api.peek(MicroVMs, metadata));
  const persistent = objectsOf(world)
    .filter((object) => object.kind !== Secrets.kind || !controllerOf(object, MicroVMs) || !hasEndedRun(object))
    .filter(({ kind }) => kind !== Migrations.kind)
    // These are made for the first Rental, which a Cluster that is soon deleted may not get to.
    .filter(({ metadata }) => !/^worker-|^provider-key$|-warm-/.test(metadata.name));
  const objects = persistent.map(({ kind, metadata, status }) => {
    const name = plainName(metadata.name);
    const conditions = status?.conditions?.map((condition) => `${condition.type}=${condition.status}`) ?? [];
    const words = [status?.phase, status?.lostReason, ...conditions, status?.message && `(${status.message})`];
    return [kind, metadata.namespace, name, ...words].filter(Boolean).join(" ");
  });
  const units = world.hosts
    .flatMap(({ supervisor }) => [...supervisor.entries.values()])
    .map(({ spec, unit }) => `unit ${spec.argv[0]} ${unit.state}`);
  const inTenants = world.api.all(Clusters).flatMap((cluster) => {
    const { api } = world.tenantOf(cluster);
    return [Nodes, Secrets, RoleBindings].flatMap((kind) => api.all(kind));
  });
  const tenants = inTenants.map(
    ({ kind, metadata, spec }) => `tenant ${kind} ${plainName(metadata.name)} ${spec?.unschedulable}`,
  );
  return [...objects, ...units, ...tenants].sort();
}

/** What is left that nothing accounts for, and each status that is not true. */
export function leaks(world: World): string[] {
  const unfinished = world.api.all(Migrations).filter(({ status }) => !status?.endedAt);
  return [
    ...new Set(world.hosts.flatMap((host) => leaksOn(world, host))),
    ...unfinished.map(({ metadata }) => `${metadata.name} is unfinished`),
  ];
}

function leaksOn(world: World, host: SimulatedHost): string[] {
  const { api } = world;
  const here = (kind) => api.all(kind).filter(({ metadata }) => metadata.namespace === host.namespace);
  const objects = objectsOf(world);
  const processes = here(HostProcesses);
  const microVMs = here(MicroVMs);
  const uids = objects.map(({ metadata }) => metadata.uid);
  const reported = api.peek(Hosts, { name: host.name })?.status?.unclaimed?.disks ?? [];
  const units = [
    ...processes.map((process) => processUnit(PREFIX, process)),
    ...microVMs.map((microVM) => vmmUnit(PREFIX, runID(microVM))),
  ];
  const orphans = (what: string, names: Iterable<string>, claimed: string[]) =>
    [...names].filter((name) => !claimed.includes(name)).map((name) => `${what} ${name}`);
  const those = <T extends Any>(list: T[], what: string, test: (object: T) => unknown) =>
    list.filter(test).map(({ kind, metadata }) => `${kind} ${metadata.name} ${what}`);
  const invocation = (unit: string) => host.supervisor.living(unit)?.invocationID;
  const claimed = ({ status }: (typeof processes | typeof microVMs)[number]) =>
    status?.phase === "Running" ? status.runtime?.invocationID : undefined;
  const impostors = [...host.supervisor.entries.values()].filter(({ spec }) => spec.description === IMPOSTOR);
  const excusedDisks = [...world.doomed].map(diskID).filter((id) => reported.includes(id));

  return [
    ...orphans(
      "unit",
      [...host.supervisor.entries.keys()].filter((unit) => !componentOfUnit(PREFIX, unit)),
      units,
    ),
    ...orphans("run folder", host.runs.folders.keys(), microVMs.map(runID)),
    ...orphans("process folder", host.processFolders, processes.map(processID)),
    ...orphans("network", host.networks, uids),
    ...orphans("disk", host.disks.keys(), [...here(Disks).map(diskID), ...excusedDisks]),
    ...impostors.map(({ spec }) => `impostor ${spec.name}`),
    ...those(objects, "is still being deleted", isDeleting),
    ...those(objects, "has no parent", (object) => parentOf(object) && !uids.includes(parentOf(object)?.uid ?? "")),
    ...those(objects, "has an outdated status", (object) => !isCurrent(object)),
    ...those(processes, "misreports its unit", (one) => claimed(one) !== invocation(processUnit(PREFIX, one))),
    ...those(microVMs, "misreports its VMM", (one) => claimed(one) !== invocation(vmmUnit(PREFIX, runID(one)))),
  ];
}
