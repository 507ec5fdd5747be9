import { isDeleting } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import { warning } from "../../../kube/runtime/events.ts";
import { isActive, type Unit } from "../../../supervisor/supervisor.ts";
import { describeEnding, exitCodeOf } from "./observed.ts";
import {
  ended,
  lost,
  type ObservedProcess,
  type ProcessDecision,
  report,
  restartRequired,
  running,
  unknown,
} from "./reports.ts";
import { decodeStamp, stampOf } from "./stamp.ts";

type Observed = ObservedProcess<Unit>;

export function decideProcess(latest: ObservedProcess): ProcessDecision {
  if (latest.unit.state === "unknown") return unknown(latest, "SupervisorUnreachable", latest.unit.cause);
  const observed = { ...latest, unit: latest.unit };
  const untouched = decideUntouched(observed);
  if (untouched) return { ...untouched, release: isDeleting(observed.process) };
  if (isDeleting(observed.process)) return decideDeletion(observed);
  if (observed.process.status?.phase === "Lost") return stayLost(observed);
  // A unit in a crash loop may never be observed running, and a new restartKey may come with the edit that fixes it.
  const fixed =
    observed.unit.state === "restarting" && keyChanged(observed, observed.unit) && observed.hold?.reason !== "Restored";
  if (fixed) return stop(observed, "Restarting", "restartKey changed");
  return observed.process.status?.runtime ? decideIdentified(observed) : decideUnidentified(observed);
}

/** The cases in which hearth never starts or stops the unit, even on deletion. */
function decideUntouched(observed: Observed): ProcessDecision | undefined {
  const startedBy = observed.process.status?.runtime?.backend ?? observed.backend;
  if (startedBy !== observed.backend) {
    return lost(
      observed,
      "IdentityMismatch",
      `the ${startedBy} supervisor started it, and this host uses ${observed.backend}`,
    );
  }
  if (observed.process.spec.placement === "mirror") return mirror(observed);
  return observed.foreign ? report(observed, "Failed", "ForeignUnit", observed.foreign) : undefined;
}

function mirror(observed: Observed): ProcessDecision {
  const { unit } = observed;
  if (unit.state === "absent") return lost(observed, "UnitGone", `there is no unit ${observed.unitName}`);
  if (unit.state === "running") return running(observed, unit);
  if (unit.state === "ended") return ended(observed, unit);
  return report(
    observed,
    unit.state === "stopping" ? "Stopping" : "Starting",
    "InTransition",
    `the unit is ${unit.state}`,
  );
}

function decideDeletion(observed: Observed): ProcessDecision {
  if (!isActive(observed.unit)) return { status: observed.process.status ?? {}, actions: ["remove"], release: true };
  return stop(
    observed,
    "Deleting",
    `waiting for unit ${observed.unitName} to end, within the grace that it began with`,
  );
}

function stayLost({ process, unit, hold }: Observed): ProcessDecision {
  const impostor = unit.state === "running" && hold?.reason !== "Restored";
  const { lostReason = "UnitGone", message = "" } = process.status ?? {};
  const decision = lost({ process }, lostReason, message);
  if (unit.state === "ended") decision.status.conditions?.push(...restartRequired({ process }, unit));
  return { ...decision, actions: impostor ? ["stop"] : [] };
}

function stayStopped(observed: Observed): ProcessDecision {
  return report(observed, "Stopped", "Completed", observed.process.status?.message);
}

function keyChanged({ process }: Observed, unit: { restartKey: string }): boolean {
  return decodeStamp(unit.restartKey).restartKey !== process.spec.restartKey;
}

function decideIdentified(observed: Observed): ProcessDecision {
  const { unit, process } = observed;
  const { spec, status } = process;
  if (isActive(unit) && unit.state !== "running") return inTransition(observed);
  if (unit.state !== "running") {
    const restartUnderWay = status?.phase === "Stopping";
    if (restartUnderWay || (wasInterrupted(observed) && spec.restartPolicy !== "Never")) return start(observed);
    if (unit.state === "ended") return ended(observed, unit);
    if (status?.phase === "Stopped") return stayStopped(observed);
    return wasInterrupted(observed)
      ? lost(observed, "HostRebooted", "the host went down")
      : lost(observed, "UnitGone", `unit ${observed.unitName} is gone`);
  }

  const same = unit.identity.invocationID === status?.runtime?.invocationID && unit.identity.pid === status.runtime.pid;
  const restartedInPlace = unit.restarts > (status?.restarts ?? 0);
  if (observed.hold?.reason === "Restored") {
    // The status is as old as the backup, so the unit is trusted instead.
    return same && keyChanged(observed, unit)
      ? unknown(observed, "Restored", observed.hold.message)
      : running(observed, unit);
  }
  if (!same && !restartedInPlace) {
    return {
      ...lost(observed, "IdentityMismatch", `unit ${observed.unitName} is not the one that hearth started`),
      actions: ["stop"],
    };
  }
  if (same && keyChanged(observed, unit)) return stop(observed, "Restarting", "restartKey changed");
  return running(observed, unit);
}

function decideUnidentified(observed: Observed): ProcessDecision {
  const { unit, process } = observed;
  if (unit.state === "running") return running(observed, unit);
  if (isActive(unit)) return { ...inTransition(observed), transient: unit.state === "starting" };
  if (unit.state !== "ended") return process.status?.phase === "Stopped" ? stayStopped(observed) : start(observed);

  if (keyChanged(observed, unit)) return start(observed);
  if (wasInterrupted(observed) && process.spec.restartPolicy !== "Never") return start(observed);
  const edited = decodeStamp(unit.restartKey).digest !== stampOf(process).digest;
  if (unit.ending.cause === "unstartable" && edited) return start(observed);
  return ended(observed, unit);
}

/** Whether the host went down, or hearth did, since the process began. */
function wasInterrupted({ unit, process, bootID }: Observed): boolean {
  if (unit.state === "ended" && (unit.shutdown || unit.ending.cause === "rebooted")) return true;
  const identity = (unit.state === "ended" && unit.identity) || process.status?.runtime;
  return identity !== undefined && identity.hostBootID !== bootID;
}

function inTransition(observed: Observed): ProcessDecision {
  const { unit } = observed;
  if (unit.state !== "restarting") return unknown(observed, "InTransition", `the unit is ${unit.state}`);
  const decision = unknown(observed, "BackOff", `it ${describeEnding(unit.ending)}; restarting soon`);
  const status = { ...decision.status, restarts: unit.restarts, exitCode: exitCodeOf(unit.ending) };
  // A process that fails for days would otherwise leave an Event for each restart.
  const isMilestone = unit.restarts === 0 || Number.isInteger(Math.log2(unit.restarts));
  const failed = exitCodeOf(unit.ending) !== 0;
  const event =
    failed && isMilestone
      ? warning("BackOff", `it ${describeEnding(unit.ending)}, after ${unit.restarts} restarts`)
      : undefined;
  return { ...decision, status, event };
}

function stop(observed: Observed, reason: Reason, message: string): ProcessDecision {
  return {
    ...report(observed, "Stopping", reason, message),
    actions: observed.unit.state === "stopping" ? [] : ["stop"],
  };
}

/** The old identity is dropped before the start, so that the new one is adopted and not taken for an impostor. */
function start({ process, hold, failure }: Observed): ProcessDecision {
  const fresh = { process: { ...process, status: {} } };
  if (hold) return report(fresh, "Pending", hold.reason, hold.message);
  const decision = failure ? report(fresh, "Failed", "StartFailed", failure) : report(fresh, "Starting", "Starting");
  // With no status yet there is no identity to drop, and only a download takes long.
  return { ...decision, transient: !process.status && !process.spec.asset, actions: ["start"] };
}
