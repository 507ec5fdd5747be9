// The decision for a MicroVM whose VMM runs and answers.

import { dataDisks, policyDigest } from "../../../api/live-settings.ts";
import { type Condition, condition, conditionOf, isReady } from "../../../api/meta.ts";
import type { MicroVMStatus } from "../../../api/v1alpha1/microvm.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import { normal } from "../../../kube/runtime/events.ts";
import type { Identity } from "../../../supervisor/supervisor.ts";
import { type ChangeAction, type ChangeInput, decideChanges } from "./decide-changes.ts";
import { decidePause, type PauseAction } from "./decide-pause.ts";
import { decideTransfer, type TransferAction } from "./decide-transfer.ts";

export type RunAction =
  | TransferAction
  | "load"
  | "identify"
  | "resume"
  | "endAbandonedSave"
  | "pressPower"
  | "changePolicy"
  | "handOver"
  | ChangeAction
  | PauseAction;

export interface RunningInput extends ChangeInput {
  identity: Identity;
  wallTime: string;
}

const POLL_MS = 15_000;
/** While the guest's address is unknown, or its power is being cut. */
const SHORT_POLL_MS = 2000;

export function decideRunning(input: RunningInput): Decision<MicroVMStatus, RunAction> {
  const { microVM, run, plan } = input;
  const { pid, invocationID } = input.identity;
  const before = microVM.status ?? {};
  const { transfer, action } = decideTransfer(microVM, run);
  const ready = readiness(input, transfer);
  const ip = plan.ip ?? run.ip ?? before.ip;
  const network = plan.networkLimit ? [condition("PrivateNetwork", false, "UserMode", plan.networkLimit)] : [];
  const isNew = before.phase !== "Running";
  const changes = decideChanges(input);
  const urgent = [
    ...liveChanges(input),
    ...guestActions(input, transfer),
    ...(action ? [action] : []),
    ...changes.actions,
  ];
  const isSettled = urgent.length === 0 && !transfer && run.state.is === "Running" && ready.status === "True";
  const pausing = decidePause(input, { isSettled });
  const actions = [...urgent, ...pausing.actions];
  // Until the guest runs, a failure leaves it saved.
  const isResuming =
    plan.resumes !== undefined && (run.state.is === "AwaitingLoad" || run.state.is === "NeedsIdentity");
  const slots = dataDisks(plan.inForce?.disks ?? []).map(({ name, slot }) => [name, slot]);
  const exitCodes = run.exitCodes ?? before.exitCodes ?? {};
  return {
    status: {
      phase: isResuming ? "Resuming" : "Running",
      message: ready.message,
      bootedAt: before.bootedAt ?? input.wallTime,
      runtime: { pid, invocationID, accelerator: plan.accelerator },
      ip,
      transfer,
      ports: plan.ports.length > 0 ? plan.ports : undefined,
      saved: isResuming ? before.saved : undefined,
      policy: plan.policy && policyDigest(plan.policy),
      applied: plan.inForce?.applied,
      slots: slots.length > 0 ? Object.fromEntries(slots) : undefined,
      exitCodes: Object.keys(exitCodes).length > 0 ? exitCodes : undefined,
      pooled: run.isPooled || undefined,
      conditions: [ready, ...network, ...changes.conditions, ...pausing.conditions],
    },
    actions,
    // A fork is restored at once, and is Ready a moment later, so the steps between are not worth a write.
    transient: (isNew && plan.restored === true && run.sshAnswers === undefined) || urgent.includes("handOver"),
    // A start has its Event from the VMM's HostProcess.
    event: isNew && plan.resumes && !isResuming ? normal("Resumed", `the VMM runs as pid ${pid}`) : undefined,
    recheckMs: soonest(ip && run.state.is !== "Halted" ? POLL_MS : SHORT_POLL_MS, pausing.recheckMs, changes.recheckMs),
  };
}

/** A claimed guest is handed over only once it has its claimer's policy. */
function liveChanges({ microVM: { spec }, plan, run, hold }: RunningInput): RunAction[] {
  // After a restore, the spec may be looser than it was made since the backup.
  if (hold?.reason === "Restored") return [];
  const isOutdated = plan.policy !== undefined && policyDigest(plan.policy) !== policyDigest(spec);
  const isClaimed = run.isPooled && !spec.pooled && run.state.is === "Running" && run.sshAnswers;
  return [...(isOutdated ? (["changePolicy"] as const) : []), ...(isClaimed ? (["handOver"] as const) : [])];
}

function guestActions({ run: { state }, hold }: RunningInput, transfer: MicroVMStatus["transfer"]): RunAction[] {
  if (state.is === "AwaitingLoad") return ["load", "identify"];
  if (state.is === "NeedsIdentity") return ["identify"];
  if (state.is === "Halted") return ["pressPower"];
  if (state.is !== "Paused") return [];
  if (state.by === "abandonedSave") return ["endAbandonedSave"];
  return state.by === "fullDisk" && !transfer && hold?.reason !== "DiskFull" ? ["resume"] : [];
}

function readiness({ microVM, run, plan, failure }: RunningInput, transfer: MicroVMStatus["transfer"]): Condition {
  const { state } = run;
  const booting = condition("Ready", false, plan.resumes ? "Resuming" : "Booting", "waiting for SSH");
  if (transfer?.stage === "Waiting" || transfer?.stage === "Received") {
    return condition("Ready", false, "Migrating", "receiving the guest");
  }
  if (transfer) return conditionOf(microVM.status, "Ready") ?? booting;
  if (state.is === "AwaitingLoad" || state.is === "NeedsIdentity") {
    return failure ? condition("Ready", false, plan.resumes ? "ResumeFailed" : "RestoreFailed", failure) : booting;
  }
  if (state.is === "Paused" && state.by === "fullDisk") {
    return condition("Ready", false, "DiskFull", "paused until the host has disk space again");
  }
  if (state.is === "Paused" && state.by === "other") {
    return condition("Ready", false, "Paused", "the VMM has paused the guest");
  }
  // Until this agent's first probe has ended, what was known before still holds.
  const answeredBefore = microVM.status?.transfer?.stage === "Received" || isReady(microVM);
  return (run.sshAnswers ?? answeredBefore) ? condition("Ready", true, "SSHAnswers") : booting;
}
