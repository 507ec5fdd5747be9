// Whether a running guest is to be paused now.

import { outdatedParts } from "../../../api/live-settings.ts";
import type { Condition } from "../../../api/meta.ts";
import { condition } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import type { RunPlan } from "../../../vmm/run-plan.ts";
import type { Hold } from "../../host/hold.ts";
import type { ObservedRun } from "./run/state.ts";

export type PauseAction = "createHolder" | "pause";

export interface PauseInput {
  microVM: MicroVM;
  run: ObservedRun;
  plan: RunPlan;
  hold?: Hold;
  holder?: HostProcess;
  holdsPorts?: boolean;
  /** Why the last action failed. */
  failure?: string;
}

interface PauseStep {
  actions: PauseAction[];
  conditions: Condition[];
  recheckMs?: number;
}

/** No event says when the holder has its ports. */
const HOLDER_POLL_MS = 10;
const NOTHING: PauseStep = { actions: [], conditions: [] };

/** `isSettled` says that the guest is Ready, and that nothing else is being done to it. */
export function decidePause(input: PauseInput, { isSettled }: { isSettled: boolean }): PauseStep {
  const {
    microVM: { spec },
    run,
    plan,
    hold,
    holder,
    failure,
  } = input;
  const report = (reason: Reason, message: string): PauseStep => ({
    actions: [],
    conditions: [condition("Paused", false, reason, message)],
  });
  const failed = (cause: string): PauseStep => report("PauseFailed", `it could not be paused, and runs on: ${cause}`);
  // Only hearth's own forwarder can hand a port over, or tell whether it is in use.
  const hasForwarder = plan.policy !== undefined;
  if (!spec.pause && spec.idleSeconds === undefined) return NOTHING;
  if (spec.folders) return failed("it shares a host's folder, so its memory can't be saved");
  if (!spec.pause && spec.idleSeconds !== undefined) {
    if (plan.ports.length > 0 && !hasForwarder)
      return failed("this run can't tell whether its published ports are in use");
    const leftMs = spec.idleSeconds * 1000 - (run.idleMs ?? 0);
    if (leftMs > 0) return { ...NOTHING, recheckMs: leftMs };
  }
  if (hold) return failed(hold.message);
  const outdated = outdatedParts(spec, plan.inForce?.applied);
  if (outdated.includes("disks") && run.setbacks?.disks?.isFailure) return failed(run.setbacks.disks.message);
  if (!isSettled || outdated.includes("disks") || spec.outgoing)
    return spec.pause ? report("Pausing", "waiting until it is Ready") : NOTHING;
  const pausing = failure ? failed(failure) : spec.pause ? report("Pausing", "saving its memory") : NOTHING;
  if (plan.ports.length === 0 || !hasForwarder || input.holdsPorts) return { ...pausing, actions: ["pause"] };
  if (!holder) return { ...pausing, actions: ["createHolder"] };
  if (holder.status?.restarts || holder.status?.phase === "Failed")
    return failed(`its ports can't be kept open: ${holder.status.message}`);
  return { ...pausing, recheckMs: HOLDER_POLL_MS };
}
