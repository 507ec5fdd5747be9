import { vmmUnit } from "../../api/host-names.ts";
import { type Lease, Leases } from "../../api/kinds.ts";
import { type Condition, condition, keyFor } from "../../api/meta.ts";
import type { Host, HostStatus } from "../../api/v1alpha1/host.ts";
import { type RunningController, startController } from "../../kube/runtime/controller.ts";
import { renewLease } from "../../kube/runtime/lease.ts";
import { startPeriodic } from "../../kube/runtime/periodic.ts";
import type { AgentContext } from "../context.ts";
import { observeUnit } from "../controllers/host-process/observed.ts";
import { findUnclaimed } from "../unclaimed.ts";
import { observeHold, sparedUnits } from "./hold.ts";

const HEARTBEAT_MS = 8000;
const LEASE_SECONDS = 40;

/** Keeps the Host's status true and its Lease fresh. */
export function startHostReporter(context: AgentContext): RunningController {
  const key = keyFor(context.hostName, context.namespace);
  const holder = { holderIdentity: context.hostName, leaseDurationSeconds: LEASE_SECONDS };
  let lease: Lease | undefined;
  startPeriodic(context, { name: "heartbeat", firstMs: 0, everyMs: HEARTBEAT_MS }, async () => {
    const current = lease ?? (await context.api.get(Leases, key));
    // Cleared first, so that a failed write is followed by a fresh read.
    lease = undefined;
    lease = await renewLease(context, key, current, holder);
  });

  const controller = startController(context, {
    cache: context.hosts,
    observe: (host) => observeHost(context, host),
    decide: (status) => ({ status }),
    act: async (_action: never) => {},
  });
  context.gauges.watch(controller.enqueueAll);
  for (const cache of [context.microVMs, context.disks]) {
    cache.onChange((_object, previous, gone) => (gone || !previous) && controller.enqueueAll());
  }
  return controller;
}

function isInUse({ microVMs, disks }: AgentContext): boolean {
  return (
    microVMs.list().length > 0 ||
    disks.list().some(({ spec }) => spec.folder || spec.snapshot || (spec.volume && !spec.volume.remote))
  );
}

function withdrawn({ metadata, spec }: Host): string | undefined {
  const state = spec.fence ? "fenced" : spec.drain && "drained";
  return state ? `${state}; "hearth host uncordon ${metadata.name}" ends that` : undefined;
}

async function observeHost(context: AgentContext, host: Host): Promise<HostStatus> {
  const hold = await observeHold(context);
  const { units, disks } = await findUnclaimed(context, "cached");
  // The sweep stops unclaimed units, so only those that a restore leaves for the operator are reported.
  const left = units.filter((unit) => hold?.reason === "Restored" || sparedUnits(host).includes(unit));
  const states = await Promise.all(left.map((unit) => observeUnit(context.supervisor, unit)));
  const live = left.filter((_unit, index) => states[index]?.state !== "ended");
  const names = (await context.runs.plans()).map(({ id, microVM }) => [vmmUnit(context.unitPrefix, id), microVM]);
  const runs = names.filter(([unit = ""]) => live.includes(unit));
  const unclaimed = { units: live, disks, runs: runs.length > 0 ? Object.fromEntries(runs) : undefined };
  const wirings = [...context.wirings.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const unusable = wirings.flatMap(({ name, problem }) => (problem ? [[name, problem]] : []));
  const troubles = wirings.flatMap(({ name, problem, warning = problem }) =>
    warning ? [`Network "${name}": ${warning}`] : [],
  );
  const networks = context.facts.bridged
    ? condition(
        "Networks",
        troubles.length === 0,
        troubles.length > 0 ? "Impaired" : "Wired",
        troubles.slice(0, 10).join("; ") || undefined,
      )
    : condition("Networks", false, "Unsupported", "carrying Networks needs root, and a private network for each guest");
  return {
    ...context.facts,
    unusableNetworks: unusable.length > 0 ? Object.fromEntries(unusable) : undefined,
    unclaimed: unclaimed.units.length + disks.length > 0 ? unclaimed : undefined,
    inUse: isInUse(context) || undefined,
    message: hold?.message ?? withdrawn(host) ?? (troubles.length > 0 ? networks.message : undefined),
    conditions: [
      condition("Ready", !hold, hold?.reason ?? "AgentReady", hold?.message),
      ...(context.facts.conditions ?? []),
      networks,
      ...(hold?.reason === "DiskFull" ? [await diskPressure(context)] : []),
    ],
  };
}

/** The Host's message is passed on to every namespace's VMs, so this, which names objects, is a condition of its own. */
async function diskPressure({ gauges, disks, microVMs }: AgentContext): Promise<Condition> {
  const largest = await gauges.describeSpace({ disks: disks.list(), microVMs: microVMs.list() });
  return condition("DiskPressure", true, "DiskFull", `the most space is taken by ${largest}`);
}
