// The statuses that a HostProcess decision can end in.

import { type Condition, condition } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { HostProcess, HostProcessStatus, ProcessLostReason } from "../../../api/v1alpha1/host-process.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import type { Backend, Identity, Unit } from "../../../supervisor/supervisor.ts";
import type { Hold } from "../../host/hold.ts";
import { describeEnding, exitCodeOf, type ObservedUnit } from "./observed.ts";
import { decodeStamp, stampOf } from "./stamp.ts";

export type ProcessAction = "start" | "stop" | "remove";
export type ProcessDecision = Decision<HostProcessStatus, ProcessAction>;

type Subject = Pick<ObservedProcess, "process">;
type Started = Exclude<Unit, { state: "absent" }>;

const OBSERVED = condition("Observed", true, "Observed");
const RETRY_MS = 2000;
const ENDED = "it has ended; create it again to run the new spec";

/** A phase that is not Ready. What is recorded of the process stays. */
export function report(
  { process }: Subject,
  phase: HostProcessStatus["phase"],
  reason: Reason,
  message?: string,
): ProcessDecision {
  const conditions = [condition("Ready", false, reason, message), OBSERVED];
  return { status: { ...process.status, phase, message, lostReason: undefined, conditions } };
}

export function unknown({ process }: Subject, reason: Reason, message: string): ProcessDecision {
  const conditions = [
    condition("Ready", "Unknown", reason, message),
    condition("Observed", "Unknown", reason, message),
  ];
  const phase = process.status?.phase ?? "Pending";
  // Keep a finished process's message, since how it ended is recorded nowhere else.
  const account = phase === "Lost" || phase === "Stopped" ? process.status?.message : message;
  return { status: { ...process.status, phase, message: account, conditions }, recheckMs: RETRY_MS };
}

export function lost(observed: Subject, lostReason: ProcessLostReason, message: string): ProcessDecision {
  const { status } = report(observed, "Lost", lostReason, message);
  return { status: { ...status, lostReason }, event: warning(lostReason, message) };
}

export function running(observed: ObservedProcess, unit: Started & { identity: Identity }): ProcessDecision {
  const { process, unready } = observed;
  const conditions = [condition("Ready", !unready, unready ? "CheckFailed" : "Running", unready), OBSERVED];
  if (unit.unenforced.length > 0) {
    conditions.push(
      condition("Enforced", false, "Unsupported", `this host can't enforce ${unit.unenforced.join(", ")}`),
    );
  }
  conditions.push(...restartRequired(observed, unit, "the spec has changed; change restartKey to apply it"));
  const isNew = unit.identity.invocationID !== process.status?.runtime?.invocationID;
  const { readiness } = process.spec;
  return {
    status: { phase: "Running", message: unready, ...record(observed, unit, unit.identity), conditions },
    event: isNew ? normal("Started", `running as pid ${unit.identity.pid}`) : undefined,
    recheckMs: readiness && (unready ? 1000 : readiness.periodSeconds * 1000),
  };
}

export function ended(observed: ObservedProcess, unit: Extract<Unit, { state: "ended" }>): ProcessDecision {
  const { ending } = unit;
  const message = `it ${describeEnding(ending)}`;
  if (ending.cause === "unstartable") return report(observed, "Failed", "StartFailed", message);
  const status = { ...observed.process.status, ...record(observed, unit, unit.identity), exitCode: exitCodeOf(ending) };
  const subject = { process: { ...observed.process, status } };
  if (unit.shutdown) return lost(subject, "HostShutdown", "it was stopped by hearth down");
  if (ending.cause === "rebooted") return lost(subject, "HostRebooted", message);
  if (ending.cause === "oom") return lost(subject, "OOMKilled", message);
  if (ending.cause === "vanished") return lost(subject, "UnitGone", message);
  if (status.exitCode !== 0) return lost(subject, "UnitFailed", message);
  const stopped = report(subject, "Stopped", "Completed", message);
  stopped.status.conditions?.push(...restartRequired(observed, unit));
  return { ...stopped, event: normal("Completed", message) };
}

function record(observed: ObservedProcess, unit: Started, identity: Identity | undefined): HostProcessStatus {
  return {
    restartKey: observed.process.spec.placement === "mirror" ? undefined : decodeStamp(unit.restartKey).restartKey,
    restarts: unit.restarts,
    runtime: identity
      ? { backend: observed.backend, unit: observed.unitName, ...identity }
      : observed.process.status?.runtime,
  };
}

export function restartRequired({ process }: Subject, unit: Unit, message = ENDED): Condition[] {
  if (process.spec.placement === "mirror" || unit.state === "absent") return [];
  const was = decodeStamp(unit.restartKey);
  const wanted = stampOf(process);
  const same = was.digest === wanted.digest && was.restartKey === wanted.restartKey;
  return same ? [] : [condition("RestartRequired", true, "SpecChanged", message)];
}

export interface ObservedProcess<U = ObservedUnit> {
  process: HostProcess;
  backend: Backend;
  bootID: string;
  unitName: string;
  unit: U;
  /** Why the unit is not this object's to manage. */
  foreign?: string;
  hold?: Hold;
  /** Why the readiness check failed. */
  unready?: string;
  /** Why the last start failed. */
  failure?: string;
}
