// The decision for a MicroVM whose guest is saved. Its VMM ends, and a new one starts only when spec.resume names
// that guest. It never boots instead.

import { isDeleting } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { MicroVMStatus } from "../../../api/v1alpha1/microvm.ts";
import { elapsedMs } from "../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { backoffMs } from "../../../system/clock.ts";
import { describeEnding } from "../host-process/observed.ts";
import { endVmm, lost, type MicroVMDecision, notReady, RETRY_MS } from "./decision.ts";
import type { ObservedMicroVM } from "./observe.ts";

type Saved = NonNullable<MicroVMStatus["saved"]>;

/** For a client's marker that no watch has reported. */
const POLL_MS = 15_000;

/** Undefined if the run is not paused, or its new VMM runs. */
export function decideSaved(observed: ObservedMicroVM): MicroVMDecision | undefined {
  const { microVM, unit, child, plan } = observed;
  const before = microVM.status?.saved;
  if (!observed.saved) {
    if (!before || observed.hasResumed || unit.state === "running") return undefined;
    return lost(
      observed,
      "SavedGuestMissing",
      'its saved memory is gone from its host; "hearth restart" boots it from its disks',
    );
  }
  const { id, by, wanted } = observed.saved;
  const saved: Saved = { ...(before?.id === id && before), id, by, wanted: wanted || undefined };
  const isAttempt = plan?.resumes === id && plan.bootID === observed.now.bootID;
  if (isAttempt && child && !isDeleting(child) && unit.state !== "ended" && microVM.status?.phase !== "Pausing") {
    if (unit.state === "running") return undefined;
    // A HostProcess that has failed to start tries again by itself.
    if (child.status?.phase === "Failed") return failed(observed, saved, child.status.message);
    if (child.status?.phase !== "Lost")
      return { ...report(observed, saved, "Resuming", "Resuming", "starting the VMM"), transient: true };
  }
  const steps = endVmm(observed) ?? (unit.state === "ended" ? (["removeUnit"] as const) : undefined);
  if (!steps) return decideResume(observed, saved);
  const hasJustFailed = isAttempt && microVM.status?.phase !== "Pausing" && !(unit.state === "ended" && unit.shutdown);
  const noted = hasJustFailed ? withFailedResume(observed, saved) : saved;
  return {
    ...report(observed, noted, "Pausing", "Pausing", "ending the VMM"),
    actions: [...(observed.isAttached ? (["detach"] as const) : []), ...steps],
    event: hasJustFailed ? warning("ResumeFailed", `it could not be resumed: ${noted.failure}`) : undefined,
    recheckMs: steps[0] === "removeUnit" ? 0 : RETRY_MS,
  };
}

function withFailedResume({ unit, child, exitReason, now }: ObservedMicroVM, saved: Saved): Saved {
  const ending = unit.state === "ended" ? `the VMM ${describeEnding(unit.ending)}` : "the VMM did not start";
  const failure = [ending, exitReason?.words ?? child?.status?.message].filter(Boolean).join(": ");
  return { ...saved, failures: (saved.failures ?? 0) + 1, failure, failedAt: now };
}

function decideResume(observed: ObservedMicroVM, saved: Saved): MicroVMDecision {
  const { microVM, hold, awaiting, unprepared, plan, now } = observed;
  if (microVM.spec.pause || microVM.spec.resume !== saved.id) {
    const isIdle = saved.by === "idle" && !microVM.spec.pause;
    const message = isIdle ? "paused since it was idle; using it resumes it" : "spec.action is pause";
    return {
      ...report(observed, saved, "Paused", isIdle ? "Idle" : "Paused", message),
      event:
        microVM.status?.phase === "Paused" ? undefined : normal("Paused", "its guest is saved, and its VMM has ended"),
      recheckMs: plan?.ports.length ? POLL_MS : undefined,
    };
  }
  if (hold) return report(observed, saved, "Resuming", hold.reason, hold.message);
  if (awaiting) return { ...report(observed, saved, "Resuming", "Resuming", awaiting), recheckMs: RETRY_MS };
  if (unprepared) return { ...failed(observed, saved, unprepared), actions: ["boot"] };
  const sinceFailureMs = saved.failedAt && elapsedMs(saved.failedAt, now);
  const waitMs = sinceFailureMs === undefined ? 0 : backoffMs(saved.failures ?? 1, 1000, 300_000) - sinceFailureMs;
  if (waitMs > 0) return { ...failed(observed, saved, saved.failure), recheckMs: waitMs };
  // The status must leave Pausing, or this attempt would be taken for one that has failed.
  return {
    ...report(observed, saved, "Resuming", "Resuming", "starting the VMM"),
    transient: microVM.status?.phase === "Paused",
    actions: ["boot"],
  };
}

function failed(observed: ObservedMicroVM, saved: Saved, cause: string | undefined): MicroVMDecision {
  return report(observed, saved, "Resuming", "ResumeFailed", `it could not be resumed: ${cause}`);
}

function report(
  observed: ObservedMicroVM,
  saved: Saved,
  phase: MicroVMStatus["phase"],
  reason: Reason,
  message: string,
): MicroVMDecision {
  return {
    status: { ...notReady(observed, phase, reason, message).status, saved, runtime: undefined, transfer: undefined },
  };
}
