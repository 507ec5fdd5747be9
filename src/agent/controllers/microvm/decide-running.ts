// The decision for a MicroVM whose VMM runs and answers.
import { type Condition, condition, conditionOf, isReady } from "../../../api/meta.ts";
import type { MicroVM, MicroVMStatus } from "../../../api/v1alpha1/microvm.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { normal } from "../../../kube/runtime/events.ts";
import type { Identity } from "../../../supervisor/supervisor.ts";
import type { RunPlan } from "../../../vmm/run-plan.ts";
import type { Hold } from "../../host/hold.ts";
import { decideTransfer, type TransferAction } from "./decide-transfer.ts";
import type { ObservedRun } from "./run/state.ts";

export type RunAction = TransferAction | "load" | "identify" | "resume" | "endAbandonedSave" | "pressPower";

export interface RunningInput {
  microVM: MicroVM;
  run: ObservedRun;
  plan: RunPlan;
  identity: Identity;
  hold?: Hold;
  /** Why the last action failed. */
  failure?: string;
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
  const actions = [...guestActions(input, transfer), ...(action ? [action] : [])];
  return {
    status: {
      phase: "Running",
      message: ready.message,
      bootedAt: before.bootedAt ?? input.wallTime,
      runtime: { pid, invocationID, accelerator: plan.accelerator },
      ip,
      transfer,
      ports: plan.ports.length > 0 ? plan.ports : undefined,
      conditions: [ready, ...network],
    },
    actions,
    // A fork is restored at once, and is Ready a moment later, so the steps between are not worth a write.
    transient: isNew && plan.restored === true && run.sshAnswers === undefined,
    event: isNew ? normal("Started", `the VMM runs as pid ${pid} under ${plan.accelerator}`) : undefined,
    recheckMs: ip && run.state.is !== "Halted" ? POLL_MS : SHORT_POLL_MS,
  };
}

function guestActions({ run: { state }, hold }: RunningInput, transfer: MicroVMStatus["transfer"]): RunAction[] {
  if (state.is === "AwaitingLoad") return ["load", "identify"];
  if (state.is === "NeedsIdentity") return ["identify"];
  if (state.is === "Halted") return ["pressPower"];
  if (state.is !== "Paused") return [];
  if (state.by === "abandonedSave") return ["endAbandonedSave"];
  return state.by === "fullDisk" && !transfer && hold?.reason !== "DiskFull" ? ["resume"] : [];
}

function readiness({ microVM, run, failure }: RunningInput, transfer: MicroVMStatus["transfer"]): Condition {
  const { state } = run;
  const booting = condition("Ready", false, "Booting", "waiting for SSH");
  if (transfer?.stage === "Waiting" || transfer?.stage === "Received") {
    return condition("Ready", false, "Migrating", "receiving the guest");
  }
  if (transfer) return conditionOf(microVM.status, "Ready") ?? booting;
  if (state.is === "AwaitingLoad" || state.is === "NeedsIdentity") {
    return failure ? condition("Ready", false, "RestoreFailed", failure) : booting;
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
