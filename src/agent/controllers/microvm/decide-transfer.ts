// A run's part in a live migration. The manager hands the disks over only after one end has said Sent
// and the other Received, so an end that has said Failed is free to go on.
//
// status.transfer.stage is both what an end reports and what it remembers across a restart of its agent:
//   the source (spec.outgoing):  Sending, then Sent or Failed. Once spec.outgoing is gone, it withdraws and has no stage.
//   the target (spec.incoming):  Waiting, then Received. Once spec.incoming.resume is set, it takes over and has no stage.
import type { MicroVM, MicroVMStatus } from "../../../api/v1alpha1/microvm.ts";
import { countsAsRunning, type ObservedRun } from "./run/state.ts";

export type TransferAction = "send" | "withdraw" | "takeOver";

export interface TransferStep {
  transfer?: MicroVMStatus["transfer"];
  action?: TransferAction;
}

export function decideTransfer(microVM: MicroVM, run: ObservedRun | undefined): TransferStep {
  const { incoming, outgoing } = microVM.spec;
  const before = microVM.status?.transfer;
  if (!run || run.state.is === "Unreachable") return { transfer: before };
  const { state, sender } = run;

  if (incoming && !incoming.resume) return { transfer: { stage: state.is === "Receiving" ? "Waiting" : "Received" } };
  if (before?.stage === "Received" && !countsAsRunning(state)) return { transfer: before, action: "takeOver" };

  const begun = before !== undefined && before.stage !== "Received";
  const withdrawn = sender?.stage === "Withdrawn";
  if (!outgoing) return begun && !withdrawn ? { transfer: before, action: "withdraw" } : {};
  if (!begun) return { transfer: { stage: "Sending" }, action: "send" };
  if (before.stage === "Sent") return { transfer: before };
  if (before.stage === "Failed") return { transfer: before, action: withdrawn ? undefined : "withdraw" };
  if (sender && sender.stage !== "Withdrawn") return { transfer: { stage: sender.stage, message: sender.message } };
  return { transfer: { stage: "Failed", message: "the source's agent was interrupted" } };
}
