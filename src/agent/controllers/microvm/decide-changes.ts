// Which edits of a running MicroVM's spec are to be applied now.
import { type LivePart, outdatedParts, partDigest } from "../../../api/live-settings.ts";
import { type Condition, condition, isDeleting } from "../../../api/meta.ts";
import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import type { PauseInput } from "./decide-pause.ts";

export type ChangeAction = `change/${LivePart}` | "deleteHolder";

export interface ChangeInput extends PauseInput {
  now: MonotonicTime;
  /** Why a Disk that the spec has gained can't be attached yet. */
  awaiting?: string;
}

export interface ChangeStep {
  actions: ChangeAction[];
  conditions: Condition[];
  recheckMs?: number;
}

const RETRY_MS = { failure: 5000, underWay: 200 };

export function decideChanges(input: ChangeInput): ChangeStep {
  const { microVM, plan, run, hold, holder, awaiting, now } = input;
  const { spec } = microVM;
  const step: ChangeStep = { actions: [], conditions: [] };
  const isMoving = spec.outgoing !== undefined || microVM.status?.transfer !== undefined;
  // After a restore, the spec may be older than what the guest has.
  if (run.state.is !== "Running" || isMoving || hold?.reason === "Restored") return step;

  const setbacks: Condition[] = [];
  const retryIn = (ms: number): void => {
    step.recheckMs = soonest(step.recheckMs, ms);
  };
  const outdated = outdatedParts(spec, plan.inForce?.applied);
  for (const part of outdated) {
    const last = run.setbacks?.[part];
    const setback = last?.digest === partDigest(part, spec) ? last : undefined;
    // A change of the hardware may be the cure for what fails in the guest, and a Snapshot must wait for it.
    const isPremature = part === "guest" && (outdated.includes("disks") || outdated.includes("size"));
    if (setback && !isPremature)
      setbacks.push(condition("Applied", false, setback.isFailure ? "Failed" : "Applying", setback.message));
    const waitMs = setback ? setback.atMs + RETRY_MS[setback.isFailure ? "failure" : "underWay"] - now.uptimeMs : 0;
    const needsGuest = part === "disks" || part === "guest";

    if (waitMs > 0) retryIn(waitMs);
    else if (needsGuest && (!run.sshAnswers || (run.isPooled && !spec.pooled))) continue;
    else if (part === "disks" && awaiting) {
      setbacks.push(condition("Applied", false, "Applying", awaiting));
      retryIn(RETRY_MS.underWay);
    } else if (part === "ports" && holder) {
      // It holds the ports of an earlier pause open.
      if (!isDeleting(holder)) step.actions.push("deleteHolder");
    } else step.actions.push(`change/${part}`);
  }
  const worst = setbacks.find(({ reason }) => reason === "Failed") ?? setbacks[0];
  return { ...step, conditions: worst ? [worst] : [] };
}
