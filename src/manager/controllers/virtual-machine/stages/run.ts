// A VM with a recorded run: creates its MicroVM, follows that, and when it has ended decides what comes next.

import { isOnSharedStorage, isUnreachable } from "../../../../api/health.ts";
import { type Condition, condition, conditionOf, isCurrent, isDeleting, isReady } from "../../../../api/meta.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { backoffMs } from "../../../../system/clock.ts";
import { isBlocker } from "../../../blocker.ts";
import { missingLabel } from "../../../scheduler/place.ts";
import { type DeleteRunsInput, deleteRuns, type VMAction, type VMDecision } from "../decision.ts";
import { isStoppedByDrain } from "../migration/request.ts";
import type { ObservedVM } from "../observe.ts";
import { refusedKeys } from "../refused-keys.ts";
import { changedSince, type SettingsInput } from "../settings.ts";
import { baseStatus, notReady, runLocation, type StatusInput } from "../status.ts";
import { claimVolumes, failedVolume, stuckVolume, type VolumesInput, volumeBlocker } from "../volumes.ts";
import { createRun, runSecretData } from "./create-run.ts";

type End = NonNullable<Run["end"]>;

type Input = StatusInput &
  SettingsInput &
  VolumesInput &
  DeleteRunsInput &
  Pick<ObservedVM, "microVM" | "secret" | "inputs" | "origin" | "fencedOff">;

/** A run that lasted this long clears the count of failures. */
const STABLE_MS = 60_000;

/** Why the run ended is recorded before anything is done about it. */
export function decideRun(observed: Input, run: Run): VMDecision {
  const end = run.end ?? newEnd(observed, run);
  if (!end) return observed.microVM ? follow(observed, run, observed.microVM) : createRun(observed, run);
  if (run.end) return afterEnd(observed, { ...baseStatus(observed), run }, run, end);

  const brief = (elapsedMs(run.since, observed.now) ?? STABLE_MS) < STABLE_MS;
  const failed = end.cause === "Failure" || end.cause === "Blocked";
  const failures = failed ? (brief ? (observed.vm.status?.failures ?? 0) : 0) + 1 : undefined;
  const ended = { ...run, end };
  const decision = afterEnd(observed, { ...baseStatus(observed), run: ended, failures }, ended, end);
  return {
    ...decision,
    event: failed ? warning("RunFailed", end.message) : normal("RunEnding", end.message),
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
  if (lostReason === "GuestPoweroff") return end("Poweroff", message);
  if (lostReason === "HostShutdown" || lostReason === "GuestReboot") return end("Interrupted", message);
  if (phase === "Lost" || phase === "Failed") return end("Failure", message);
  const replaced = run.uid !== undefined && run.uid !== microVM?.metadata.uid;
  if (replaced || (microVM && isDeleting(microVM))) return end("Failure", `MicroVM "${run.name}" was deleted`);
  // Until a VMM runs there is no guest to disturb, so an edit that may fix the start applies at once.
  const notBegun = phase === undefined || phase === "Pending" || phase === "Preparing" || phase === "Booting";
  if (notBegun && changedSince(observed, run.settings).length > 0) return end("Requested", "the spec changed");
  // End a run that can't start, or it would hold its host's memory for ever.
  if (notBegun && conditionOf(microVM?.status, "Ready")?.reason === "StartFailed") return end("Blocked", message);
  // A host that is retrying a Volume may succeed and boot the guest at any moment, so only it may give that run up.
  const stuck = microVM ? failedVolume(observed) : stuckVolume(observed);
  if (notBegun && stuck) return end("Requested", stuck.message);
  if (!microVM && !(root && secret)) return end("Requested", "its root Volume or Secret is gone");
  const lacking = isBlocker(inputs) ? inputs : microVM ? undefined : volumeBlocker(observed);
  if (!microVM && isBlocker(observed.connectivity)) return end("Requested", observed.connectivity.message);
  if (notBegun && lacking) return end("Requested", lacking.message);
  return undefined;
}

function follow(observed: Input, run: Run, microVM: MicroVM): VMDecision {
  const { vm, host } = observed;
  const secretData = runSecretData(observed);
  const { phase, ip = vm.status?.ip, ports, conditions = [] } = microVM.status ?? {};
  const booted = phase === "Running";
  let ready = conditionOf(microVM.status, "Ready") ?? condition("Ready", false, "Booting", "starting");
  if (isUnreachable(host)) ready = condition("Ready", "Unknown", "HostSilent", `host "${run.hostName}" is silent`);
  const others: Condition[] = conditions.filter(({ type }) => type !== "Ready");
  // These changes need no restart. A new hostName causes a migration, and for the others a restart would change nothing
  // or leave the VM blocked.
  const moot = [
    "hostName",
    host && !missingLabel(vm.spec, host) && "hostSelector",
    isBlocker(observed.keys) && "credentials",
    isBlocker(observed.connectivity) && "egress",
  ];
  const changed = changedSince(observed, run.settings).filter((field) => !moot.includes(field));
  const restart = `${changed.join(", ")} changed; run "hearth restart ${vm.metadata.name}" to apply`;
  others.push(
    changed.length > 0
      ? condition("RestartRequired", true, "SpecChanged", restart)
      : condition("RestartRequired", false, "UpToDate"),
  );
  const closedWarning = microVM.spec.egress === "none" ? vm.status?.inherited?.warning : undefined;
  // Replacing a Volume's manifest drops the claim on it.
  const attached = observed.volumes.filter(({ metadata }) => run.volumes?.includes(metadata.name));
  const fixes = claimVolumes(attached, run.hostName);
  // A paused manager may ask for a migration after it was rolled back.
  if (microVM.spec.outgoing) fixes.push({ do: "setOutgoing", microVM });
  return {
    status: {
      ...baseStatus(observed),
      ...runLocation(observed, run),
      ip,
      ports,
      run: { ...run, uid: microVM.metadata.uid },
      forked: vm.status?.forked || (vm.spec.fromSnapshot && isReady(microVM) ? true : undefined),
      keptPorts: booted ? keptPorts(run, microVM) : vm.status?.keptPorts,
      phase: booted ? "Running" : "Pending",
      message: ready.message ?? (changed.length > 0 ? restart : closedWarning),
      conditions: [ready, ...others, ...refusedKeys(observed)],
    },
    // The status is transient if only the message about what the VM waits for has changed.
    transient:
      !booted && run.uid !== undefined && vm.status?.phase === "Pending" && isCurrent(vm) && ready.status === "False",
    actions: [...(!booted && secretData ? [{ do: "copySecret", microVM, secretData } as const] : []), ...fixes],
    event: ready.status === "True" && !isReady(vm) ? normal("Ready", "SSH answers") : undefined,
  };
}

function keptPorts({ hostName }: Run, { spec }: MicroVM): VirtualMachineStatus["keptPorts"] {
  const ports = spec.ports?.filter(({ host }) => host !== undefined) ?? [];
  return ports.length > 0 ? { hostName, ports } : undefined;
}

/** A MicroVM goes only when its VMM has, so the next run begins only after this one's is gone. */
function afterEnd(observed: Input, status: VirtualMachineStatus, run: Run, end: End): VMDecision {
  const { vm, microVM } = observed;
  const { action, restartKey, restartPolicy, deleteOnStop } = vm.spec;
  const asked = end.cause === "Requested" || action === "stop" || restartKey !== run.restartKey;
  const restarts =
    end.cause === "Interrupted" ||
    end.cause === "Blocked" ||
    restartPolicy === "Always" ||
    (restartPolicy === "OnFailure" && (end.cause === "Failure" || end.cause === "Fenced"));

  const fenced = end.cause === "Fenced" && microVM ? deleteRuns(observed, [microVM]) : [];
  if (!asked && !restarts) {
    const phase = end.cause === "Poweroff" ? "Stopped" : "Error";
    const actions: VMAction[] = deleteOnStop ? [{ do: "deleteSelf" }] : fenced;
    return { status: notReady(status, phase, end.cause, end.message), actions };
  }
  // Keep the reservation for the next run, unless runs keep failing. A cold migration has already reserved capacity on
  // its target.
  const keepsReservation = action === "start" && retryDelayMs(status.failures ?? 0) === 0;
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
