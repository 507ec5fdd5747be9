// The parts that a MicroVM's decisions share.

import { hasEnded } from "../../../api/health.ts";
import { condition, isDeleting } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { MicroVMLostReason, MicroVMStatus } from "../../../api/v1alpha1/microvm.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { hasFinalizer } from "../../../kube/runtime/finalizers.ts";
import type { RunAction } from "./decide-running.ts";
import type { ObservedMicroVM } from "./observe.ts";

export type MicroVMAction =
  | RunAction
  | "boot"
  | "adopt"
  | "detach"
  | "deleteChild"
  | "releaseChild"
  | "stopUnit"
  | "removeUnit"
  | "deleteHolder"
  | "clear";
export type MicroVMDecision = Decision<MicroVMStatus, MicroVMAction>;

export const RETRY_MS = 1000;

export function notReady(
  { microVM }: ObservedMicroVM,
  phase: MicroVMStatus["phase"],
  reason: Reason,
  message: string,
): MicroVMDecision {
  return { status: { ...microVM.status, phase, message, conditions: [condition("Ready", false, reason, message)] } };
}

export function unknown({ microVM }: ObservedMicroVM, reason: Reason, message: string): MicroVMDecision {
  const before = microVM.status ?? { phase: "Pending" };
  const status = hasEnded(microVM)
    ? before
    : { ...before, message, conditions: [condition("Ready", "Unknown", reason, message)] };
  return { status, recheckMs: RETRY_MS };
}

export function lost(
  observed: ObservedMicroVM,
  lostReason: MicroVMLostReason,
  message: string,
  phase: "Lost" | "Failed" = "Lost",
): MicroVMDecision {
  const expected = ["GuestPoweroff", "GuestReboot", "HostShutdown"].includes(lostReason);
  const exitCodes = { ...observed.microVM.status?.exitCodes };
  for (const name of observed.plan?.reports ?? []) exitCodes[name] ??= observed.exitReason?.exitCodes?.[name];
  const hasExitCodes = Object.values(exitCodes).some((code) => code !== undefined);
  return {
    status: {
      ...notReady(observed, phase, lostReason, message).status,
      lostReason,
      exitCodes: hasExitCodes ? exitCodes : undefined,
    },
    event: (expected ? normal : warning)(lostReason, message),
  };
}

/** The next step in ending a run's VMM. There is none once its HostProcess has gone, and its unit is not active. */
export function endVmm({ child, unit }: ObservedMicroVM): MicroVMAction[] | undefined {
  if (child && !isDeleting(child)) return ["deleteChild"];
  if (child && hasFinalizer(child, FINALIZERS.hostProcess)) return [];
  if (unit.state !== "absent" && unit.state !== "ended") return ["stopUnit"];
  if (child) return hasFinalizer(child, FINALIZERS.microVM) ? ["releaseChild"] : [];
  return undefined;
}
