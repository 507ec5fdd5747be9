// A VM with a recorded run: creates its MicroVM, follows that, and when it has ended decides what comes next.

import { isOnSharedStorage, isUnreachable } from "../../../../api/health.ts";
import { conditionOf, isDeleting, isReady } from "../../../../api/meta.ts";
import type { Run, VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { backoffMs } from "../../../../system/clock.ts";
import { isBlocker } from "../../../blocker.ts";
import { whyUnavailable } from "../../host/availability.ts";
import { type DeleteRunsInput, deleteRuns, type VMAction, type VMDecision } from "../decision.ts";
import { hostOfOnlyCopy, isStoppedByDrain } from "../migration/request.ts";
import type { ObservedVM } from "../observe.ts";
import { changedSince, type SettingsInput } from "../settings.ts";
import { baseStatus, notReady, runLocation } from "../status.ts";
import { failedVolume, stuckVolume, type VolumesInput, volumeBlocker } from "../volumes.ts";
import { createRun } from "./create-run.ts";
import { type FollowInput, followRun } from "./follow-run.ts";

type End = NonNullable<Run["end"]>;

type Input = FollowInput &
  SettingsInput &
  VolumesInput &
  DeleteRunsInput &
  Pick<ObservedVM, "microVM" | "secret" | "inputs" | "origin" | "fencedOff">;

/** A run that lasted this long clears the count of failures. */
const STABLE_MS = 60_000;

/** Why the run ended is recorded before anything is done about it. */
export function decideRun(observed: Input, run: Run): VMDecision {
  const end = run.end ?? newEnd(observed, run);
  if (!end && observed.microVM) return followRun(observed, run, observed.microVM);
  // The run is stored already. The names of its root and Secret can wait for the next status.
  if (!end) return { ...createRun(observed, run), transient: true };
  if (run.end) return afterEnd(observed, { ...baseStatus(observed), run }, run, end);

  const brief = (elapsedMs(run.since, observed.now) ?? STABLE_MS) < STABLE_MS;
  const failed = end.cause === "Failure" || end.cause === "Blocked";
  const failures = failed ? (brief ? (observed.vm.status?.failures ?? 0) : 0) + 1 : undefined;
  const ended = { ...run, end };
  const exitCodes = observed.microVM?.status?.exitCodes ?? observed.vm.status?.exitCodes;
  const decision = afterEnd(observed, { ...baseStatus(observed), run: ended, failures, exitCodes }, ended, end);
  return {
    ...decision,
    event:
      failed || end.cause === "SavedGuestMissing"
        ? warning("RunFailed", end.message)
        : normal("RunEnding", end.message),
  };
}

function newEnd(observed: Input, run: Run): End | undefined {
  const { vm, microVM, root, secret, inputs, now } = observed;
  const end = (cause: End["cause"], message: string): End => ({ cause, message, at: now });
  if (vm.spec.action === "stop") return end("Requested", "spec.action is stop");
  if (vm.spec.restartKey !== run.restartKey) return end("Requested", "restartKey changed");
  if (observed.host?.spec.fence && microVM && isOnSharedStorage(microVM))
    return end("Fenced", `host "${run.hostName}" is fenced`);
  if (isStoppedByDrain(vm, observed.host)) return end("Requested", `host "${run.hostName}" is being drained`);
  const { phase, lostReason, message = "" } = microVM?.status ?? {};
  if (lostReason === "SavedGuestMissing") return end("SavedGuestMissing", message);
  if (lostReason === "GuestPoweroff") return end("Poweroff", message);
  if (lostReason === "HostShutdown" || lostReason === "GuestReboot") return end("Interrupted", message);
  if (phase === "Lost" || phase === "Failed") return end("Failure", message);
  const replaced = run.uid !== undefined && run.uid !== microVM?.metadata.uid;
  if (replaced || (microVM && isDeleting(microVM))) {
    return end(vm.status?.savedGuest ? "SavedGuestMissing" : "Failure", `MicroVM "${run.name}" was deleted`);
  }
  const notBegun = phase === undefined || phase === "Pending" || phase === "Preparing" || phase === "Booting";
  const hasFailedToStart = notBegun && conditionOf(microVM?.status, "Ready")?.reason === "StartFailed";
  // While the start is held up there is no guest to disturb, so an edit that may fix it applies at once. A host that has
  // yet to report may have booted the guest.
  const isHeldUp = !microVM || phase === "Pending" || phase === "Preparing" || hasFailedToStart;
  // Starting such a saved guest again would not give it other keys.
  const keepsKeys = observed.origin?.machine?.onlyForRollback;
  const changes = changedSince(observed, run.settings).filter((field) => field !== "credentials" || !keepsKeys);
  if (isHeldUp && changes.length > 0) return end("Requested", "the spec changed");
  // End a run that can't start, or it would hold its host's memory for ever.
  if (hasFailedToStart) return end("Blocked", message);
  // A host that is retrying a Volume may succeed and boot the guest at any moment, so only it may give that run up.
  const stuck = microVM ? failedVolume(observed) : stuckVolume(observed);
  if (notBegun && stuck) return end("Requested", stuck.message);
  const hasLostPart = (vm.status?.rootVolume && !root) || (vm.status?.sshSecret && !secret);
  if (!microVM && hasLostPart) return end("Requested", "its root Volume or Secret is gone");
  if (!microVM && isBlocker(observed.image)) return end("Requested", observed.image.message);
  const misplaced = microVM ? undefined : whyMisplaced(observed, run);
  if (misplaced) return end("Requested", misplaced);
  const lacking = isBlocker(inputs) ? inputs : microVM ? undefined : volumeBlocker(observed);
  if (!microVM && isBlocker(observed.connectivity)) return end("Requested", observed.connectivity.message);
  if (notBegun && isBlocker(observed.shares)) return end("Requested", observed.shares.message);
  if (notBegun && lacking) return end("Requested", lacking.message);
  return undefined;
}

/** A run may be recorded before its root is made. Its host may have closed since, or an earlier run's root turned up. */
function whyMisplaced({ root, host }: Input, run: Run): string | undefined {
  if (!root) return host ? whyUnavailable(host) : `host "${run.hostName}" is gone`;
  const rootHost = hostOfOnlyCopy(root) ?? run.hostName;
  return rootHost === run.hostName ? undefined : `its root Volume is on host "${rootHost}"`;
}

/** A MicroVM goes only when its VMM has, so the next run begins only after this one's is gone. */
function afterEnd(observed: Input, status: VirtualMachineStatus, run: Run, end: End): VMDecision {
  const { vm, microVM } = observed;
  const { action, restartKey, restartPolicy, deleteOnStop } = vm.spec;
  const asked = end.cause === "Requested" || action === "stop" || restartKey !== run.restartKey;
  const restarts =
    end.cause === "Interrupted" ||
    end.cause === "Blocked" ||
    // A user who expects the guest to go on must not find that it has booted.
    (restartPolicy === "Always" && end.cause !== "SavedGuestMissing") ||
    (restartPolicy === "OnFailure" && (end.cause === "Failure" || end.cause === "Fenced"));

  const fenced = end.cause === "Fenced" && microVM ? deleteRuns(observed, [microVM]) : [];
  if (!asked && !restarts) {
    const phase = end.cause === "Poweroff" ? "Stopped" : "Error";
    const actions: VMAction[] = deleteOnStop && end.cause !== "SavedGuestMissing" ? [{ do: "deleteSelf" }] : fenced;
    return { status: notReady(status, phase, end.cause, end.message), actions };
  }
  // Keep the reservation for the next run, unless runs keep failing. A cold migration has already reserved capacity on
  // its target.
  const keepsReservation = action !== "stop" && !run.paused && retryDelayMs(status.failures ?? 0) === 0;
  const { hostName, memoryBytes } = vm.status?.reservation ?? run;
  const kept = { ...status, reservation: keepsReservation ? { hostName, memoryBytes } : undefined };
  const fixed = changedSince(observed, run.settings).length > 0;
  const waitMs =
    asked || fixed || !status.failures
      ? 0
      : retryDelayMs(status.failures) - (elapsedMs(end.at, observed.now) ?? Number.POSITIVE_INFINITY);
  if (waitMs > 0)
    return { status: notReady(kept, "Pending", "BackOff", `${end.message}; starting again soon`), recheckMs: waitMs };

  const phase = asked ? "Stopping" : "Pending";
  if (!microVM || observed.fencedOff.includes(microVM))
    return { status: notReady({ ...kept, run: undefined }, phase, "Stopping", end.message) };
  return {
    status: notReady(
      { ...kept, ...runLocation(observed, run) },
      phase,
      "Stopping",
      whyLingering(observed, run) ?? end.message,
    ),
    actions: deleteRuns(observed, [microVM]),
  };
}

function whyLingering({ root, volumes, host }: Input, run: Run): string | undefined {
  const detached = [root, ...volumes].find((volume) => volume?.status?.longhorn && !volume.status.longhorn.endpoint);
  if (detached) return `waiting for Volume "${detached.metadata.name}": ${detached.status?.message}`;
  if (isUnreachable(host)) return `waiting for host "${run.hostName}", which is silent`;
  return isReady(host) ? undefined : host?.status?.message;
}

/** The first failure is retried at once. */
function retryDelayMs(failures: number): number {
  return failures < 2 ? 0 : backoffMs(failures - 1, 1000, 60_000);
}
