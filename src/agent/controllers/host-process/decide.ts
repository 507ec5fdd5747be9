import { isDeleting } from "../../../api/meta.ts";
import { warning } from "../../../kube/runtime/events.ts";
import { isActive, type Unit } from "../../../supervisor/supervisor.ts";
import { describeEnding, exitCodeOf } from "./observed.ts";
import {
  ended,
  lost,
  type ProcessDecision,
  report,
  restartRequired,
  running,
  type SeenProcess,
  unknown,
} from "./reports.ts";
import { decodeStamp, stampOf } from "./stamp.ts";

type Seen = SeenProcess<Unit>;

export function decideProcess(observed: SeenProcess): ProcessDecision {
  if (observed.unit.state === "unknown") return unknown(observed, "SupervisorUnreachable", observed.unit.cause);
  const seen = { ...observed, unit: observed.unit };
  const untouched = decideUntouched(seen);
  if (untouched) return { ...untouched, release: isDeleting(seen.process) };
  if (isDeleting(seen.process)) return decideDeletion(seen);
  if (seen.process.status?.phase === "Lost") return stayLost(seen);
  // A crash loop may never be seen running, and the new key may come with the edit that mends it.
  const mended = seen.unit.state === "restarting" && keyChanged(seen, seen.unit) && seen.hold?.reason !== "Restored";
  if (mended) return stop(seen, "Restarting", "restartKey changed");
  return seen.process.status?.runtime ? decideIdentified(seen) : decideUnidentified(seen);
}

/** The cases in which hearth never starts or stops the unit, even on deletion. */
function decideUntouched(seen: Seen): ProcessDecision | undefined {
  const startedBy = seen.process.status?.runtime?.backend ?? seen.backend;
  if (startedBy !== seen.backend) {
    return lost(seen, "IdentityMismatch", `the ${startedBy} supervisor started it, and this host uses ${seen.backend}`);
  }
  if (seen.process.spec.placement === "mirror") return mirror(seen);
  return seen.foreign ? report(seen, "Failed", "ForeignUnit", seen.foreign) : undefined;
}

function mirror(seen: Seen): ProcessDecision {
  const { unit } = seen;
  if (unit.state === "absent") return lost(seen, "UnitGone", `there is no unit ${seen.unitName}`);
  if (unit.state === "running") return running(seen, unit);
  if (unit.state === "ended") return ended(seen, unit);
  return report(seen, unit.state === "stopping" ? "Stopping" : "Starting", "InTransition", `the unit is ${unit.state}`);
}

function decideDeletion(seen: Seen): ProcessDecision {
  if (!isActive(seen.unit)) return { status: seen.process.status ?? {}, actions: ["remove"], release: true };
  return stop(seen, "Deleting", `waiting for unit ${seen.unitName} to end, within the grace that it began with`);
}

function stayLost({ process, unit, hold }: Seen): ProcessDecision {
  const impostor = unit.state === "running" && hold?.reason !== "Restored";
  const { lostReason = "UnitGone", message = "" } = process.status ?? {};
  const decision = lost({ process }, lostReason, message);
  if (unit.state === "ended") decision.status.conditions?.push(...restartRequired({ process }, unit));
  return { ...decision, actions: impostor ? ["stop"] : [] };
}

function stayStopped(seen: Seen): ProcessDecision {
  return report(seen, "Stopped", "Completed", seen.process.status?.message);
}

function keyChanged({ process }: Seen, unit: { restartKey: string }): boolean {
  return decodeStamp(unit.restartKey).restartKey !== process.spec.restartKey;
}

function decideIdentified(seen: Seen): ProcessDecision {
  const { unit, process } = seen;
  const { spec, status } = process;
  if (isActive(unit) && unit.state !== "running") return inTransition(seen);
  if (unit.state !== "running") {
    const restartUnderWay = status?.phase === "Stopping";
    if (restartUnderWay || (wasInterrupted(seen) && spec.restartPolicy !== "Never")) return start(seen);
    if (unit.state === "ended") return ended(seen, unit);
    if (status?.phase === "Stopped") return stayStopped(seen);
    return wasInterrupted(seen)
      ? lost(seen, "HostRebooted", "the host went down")
      : lost(seen, "UnitGone", `unit ${seen.unitName} is gone`);
  }

  const same = unit.identity.invocationID === status?.runtime?.invocationID && unit.identity.pid === status.runtime.pid;
  const restartedInPlace = unit.restarts > (status?.restarts ?? 0);
  if (seen.hold?.reason === "Restored") {
    // The record is as old as the backup, so the unit is believed over it.
    return same && keyChanged(seen, unit) ? unknown(seen, "Restored", seen.hold.message) : running(seen, unit);
  }
  if (!same && !restartedInPlace) {
    return {
      ...lost(seen, "IdentityMismatch", `unit ${seen.unitName} is not the one that hearth started`),
      actions: ["stop"],
    };
  }
  if (same && keyChanged(seen, unit)) return stop(seen, "Restarting", "restartKey changed");
  return running(seen, unit);
}

function decideUnidentified(seen: Seen): ProcessDecision {
  const { unit, process } = seen;
  if (unit.state === "running") return running(seen, unit);
  if (isActive(unit)) return { ...inTransition(seen), passing: unit.state === "starting" };
  if (unit.state !== "ended") return process.status?.phase === "Stopped" ? stayStopped(seen) : start(seen);

  if (keyChanged(seen, unit)) return start(seen);
  if (wasInterrupted(seen) && process.spec.restartPolicy !== "Never") return start(seen);
  const edited = decodeStamp(unit.restartKey).digest !== stampOf(process).digest;
  if (unit.ending.cause === "unstartable" && edited) return start(seen);
  return ended(seen, unit);
}

/** Whether the host went down, or hearth did, since the process began. */
function wasInterrupted({ unit, process, bootID }: Seen): boolean {
  if (unit.state === "ended" && (unit.shutdown || unit.ending.cause === "rebooted")) return true;
  const identity = (unit.state === "ended" && unit.identity) || process.status?.runtime;
  return identity !== undefined && identity.hostBootID !== bootID;
}

function inTransition(seen: Seen): ProcessDecision {
  const { unit } = seen;
  if (unit.state !== "restarting") return unknown(seen, "InTransition", `the unit is ${unit.state}`);
  const decision = unknown(seen, "BackOff", `it ${describeEnding(unit.ending)}; restarting soon`);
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

function stop(seen: Seen, reason: string, message: string): ProcessDecision {
  return { ...report(seen, "Stopping", reason, message), actions: seen.unit.state === "stopping" ? [] : ["stop"] };
}

/** The old identity is dropped before the start, so that the new one is adopted and not taken for an impostor. */
function start({ process, hold, failure }: Seen): ProcessDecision {
  const fresh = { process: { ...process, status: {} } };
  if (hold) return report(fresh, "Pending", hold.reason, hold.message);
  const decision = failure ? report(fresh, "Failed", "StartFailed", failure) : report(fresh, "Starting", "Starting");
  // With no status yet there is no identity to drop, and only a download takes long.
  return { ...decision, passing: !process.status && !process.spec.asset, actions: ["start"] };
}
