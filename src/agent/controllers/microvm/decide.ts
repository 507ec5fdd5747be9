import { hasEnded, isPausedPeer } from "../../../api/health.ts";
import { conditionOf, isDeleting } from "../../../api/meta.ts";
import { elapsedMs } from "../../../kube/runtime/deadline.ts";
import type { Identity, Unit } from "../../../supervisor/supervisor.ts";
import { LAUNCH_FAILED } from "../../../vmm/launch.ts";
import { describeEnding } from "../host-process/observed.ts";
import { decideRunning } from "./decide-running.ts";
import { decideSaved } from "./decide-saved.ts";
import { decideTransfer } from "./decide-transfer.ts";
import { endVmm, lost, type MicroVMAction, type MicroVMDecision, notReady, RETRY_MS, unknown } from "./decision.ts";
import type { ObservedMicroVM } from "./observe.ts";

/** A guest that is still booting misses the power button, so it is pressed again and again. */
const PRESS_EVERY_MS = 500;

export function decideMicroVM(observed: ObservedMicroVM): MicroVMDecision {
  const decision = decideByUnit(observed);
  const hasStaleAttachment = hasEnded(observed.microVM) && observed.unit.state === "ended" && observed.isAttached;
  return hasStaleAttachment ? { ...decision, actions: ["detach", ...(decision.actions ?? [])] } : decision;
}

function decideByUnit(observed: ObservedMicroVM): MicroVMDecision {
  const { microVM, unit, child } = observed;
  const before = microVM.status ?? {};
  // The manager ends a run that reports this, so nothing may replace the report, and the run must not boot after all.
  if (conditionOf(before, "Ready")?.reason === "StartFailed" && !isDeleting(microVM)) return { status: before };
  if (unit.state === "unknown") return unknown(observed, "SupervisorUnreachable", unit.cause);
  if (isDeleting(microVM)) return decideRelease(observed);
  if (hasEnded(microVM)) return keepEnded(observed);
  const whileSaved = decideSaved(observed);
  if (whileSaved) return whileSaved;
  if (unit.state === "ended") return ended(observed, unit);
  if (unit.state === "absent") return decideBoot(observed);
  if (unit.state !== "running") return { status: before, transient: true, recheckMs: RETRY_MS };
  // A status from a backup may name the VMM of before a pause.
  if (before.runtime && before.runtime.invocationID !== unit.identity.invocationID && !observed.plan?.resumes) {
    return lost(observed, "IdentityMismatch", "the unit is not the VMM that hearth started");
  }
  const decision = running(observed, unit.identity);
  // A child that was removed by force is made again. It adopts the unit, and the guest never notices.
  return child || !observed.plan ? decision : { ...decision, actions: [...(decision.actions ?? []), "adopt"] };
}

/** A child that was made just before a reboot has yet to start its VMM, and must not do so for a run that is over. */
function keepEnded(observed: ObservedMicroVM): MicroVMDecision {
  const { microVM, unit, child, holder } = observed;
  const mayRun = child && !isDeleting(child) && child.status?.phase !== "Lost" && unit.state !== "ended";
  return {
    status: microVM.status ?? {},
    actions: [
      ...(mayRun ? (["deleteChild"] as const) : []),
      ...((child && isDeleting(child) && endVmm(observed)) || []),
      ...(holder && !isDeleting(holder) ? (["deleteHolder"] as const) : []),
    ],
  };
}

function decideBoot(observed: ObservedMicroVM): MicroVMDecision {
  const { microVM, child, plan, hold, awaiting } = observed;
  const planPredatesBoot = plan !== undefined && plan.bootID !== observed.now.bootID;
  if (planPredatesBoot && (child || microVM.status?.runtime))
    return lost(observed, "HostRebooted", "the host went down");
  if (microVM.status?.runtime || (child && isDeleting(child)))
    return lost(observed, "UnitGone", "the VMM's unit is gone");
  if (child)
    return {
      ...notReady(observed, "Booting", "Booting", child.status?.message ?? "starting the VMM"),
      transient: true,
    };
  if (hold) return notReady(observed, "Pending", hold.reason, hold.message);
  if (observed.diskFailure && !microVM.spec.incoming)
    return notReady(observed, "Booting", "StartFailed", observed.diskFailure);
  if (awaiting)
    return { ...notReady(observed, "Preparing", "Preparing", awaiting), transient: true, recheckMs: RETRY_MS };
  if (observed.unprepared && !microVM.spec.incoming)
    return notReady(observed, "Booting", "StartFailed", observed.unprepared);
  // The manager takes these phases to mean that there is no guest yet, so they must be replaced before the boot.
  const saysHeldUp = microVM.status?.phase === "Pending" || microVM.status?.phase === "Preparing";
  return { ...notReady(observed, "Booting", "Booting", "starting the VMM"), transient: !saysHeldUp, actions: ["boot"] };
}

function running(observed: ObservedMicroVM, identity: Identity): MicroVMDecision {
  const { microVM, run, plan } = observed;
  if (run && plan && run.state.is !== "Unreachable") {
    return decideRunning({ ...observed, run, plan, identity });
  }
  // A VMM opens its monitor a moment after it starts, and no event says when.
  if (microVM.status?.phase !== "Running") {
    const step = microVM.status?.saved ? "Resuming" : "Booting";
    return { ...notReady(observed, step, step, "starting the VMM"), transient: true, recheckMs: 10 };
  }
  const cause = run?.state.is === "Unreachable" ? run.state.cause : "no plan";
  return unknown(observed, "VMMSilent", `the VMM does not answer: ${cause}`);
}

function ended(observed: ObservedMicroVM, { ending, shutdown }: Extract<Unit, { state: "ended" }>): MicroVMDecision {
  const words = observed.exitReason?.words;
  const account = `the VMM ${describeEnding(ending)}${words ? `: ${words}` : ""}`;
  if (shutdown) return lost(observed, "HostShutdown", "it was stopped by hearth down");
  if (ending.cause === "rebooted") return lost(observed, "HostRebooted", "the host went down");
  if (ending.cause === "oom") return lost(observed, "OOMKilled", account);
  if (ending.cause === "vanished") return lost(observed, "UnitGone", account);
  if (ending.cause === "unstartable") return lost(observed, "UnitFailed", account, "Failed");
  if (ending.cause === "exited" && ending.code === LAUNCH_FAILED) {
    return lost(observed, "UnitFailed", `the VMM could not be started: ${words}`, "Failed");
  }
  const cleanExit = ending.cause === "exited" && ending.code === 0 ? observed.exitReason?.cleanExit : undefined;
  if (cleanExit === "poweroff" || observed.exitReason?.halted)
    return lost(observed, "GuestPoweroff", "the guest powered off");
  return cleanExit === "reboot"
    ? lost(observed, "GuestReboot", "the guest rebooted")
    : lost(observed, "VMMExited", account);
}

function decideRelease(observed: ObservedMicroVM): MicroVMDecision {
  const { microVM, unit, holder, saved, now } = observed;
  const before = microVM.status ?? {};
  const releasingSince = before.releasingSince ?? now;
  const { transfer, action } = decideTransfer(microVM, observed.run);
  // A guest that a migration left paused must go on, to hear the power button.
  const resuming = action && action !== "send" ? [action] : [];
  const releasing = (message: string, ...actions: MicroVMAction[]): MicroVMDecision => {
    const status = hasEnded(microVM) ? before : notReady(observed, "Releasing", "Releasing", message).status;
    return {
      status: { ...status, releasingSince, transfer: action === "send" ? undefined : transfer },
      actions,
      recheckMs: RETRY_MS,
    };
  };

  const graceLeftMs = microVM.spec.stopGraceSeconds * 1000 - (elapsedMs(releasingSince, now) ?? 0);
  // A fork that has yet to take its identity may be paused, and then can't hear the power button.
  if (unit.state === "running" && graceLeftMs > 0 && !isPausedPeer(microVM) && !observed.lacksIdentity && !saved) {
    return {
      ...releasing("waiting for the guest to shut down", ...resuming, "pressPower"),
      recheckMs: Math.min(PRESS_EVERY_MS, graceLeftMs),
    };
  }
  const steps = endVmm(observed);
  if (steps) return releasing("waiting for the VMM's process to go", ...steps);
  if (holder)
    return releasing("waiting for its ports to close", ...(isDeleting(holder) ? [] : (["deleteHolder"] as const)));
  return { status: before, actions: ["clear"], release: true };
}
