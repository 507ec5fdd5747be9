// A VM that is being deleted: its runs go first, then its root disk, and then its finalizer.
import { isDeleting } from "../../../../api/meta.ts";
import { type DeleteRunsInput, deleteRuns, type VMDecision } from "../decision.ts";
import type { ObservedVM } from "../observe.ts";
import { baseStatus, notReady, runLocation, type StatusInput } from "../status.ts";
import { type ReleaseInput, releaseVolumes } from "../volumes.ts";

type Input = StatusInput & DeleteRunsInput & ReleaseInput & Pick<ObservedVM, "microVM" | "otherRuns" | "fencedOff">;

export function decideDeletion(input: Input): VMDecision {
  const decision = removeParts(input);
  return { ...decision, actions: [...(decision.actions ?? []), ...releaseVolumes(input, decision.status)] };
}

function removeParts(input: Input): VMDecision {
  const { vm, microVM, otherRuns, fencedOff, root } = input;
  const runs = [...new Set([...(microVM ? [microVM] : []), ...otherRuns, ...fencedOff])];
  const [first] = runs;
  if (first) {
    const recorded = vm.status?.run;
    const status = { ...baseStatus(input), ...(recorded && runLocation(input, recorded)) };
    const message = `waiting for MicroVM "${first.metadata.name}" in ${first.metadata.namespace} to end`;
    return { status: notReady(status, "Terminating", "Terminating", message), actions: deleteRuns(input, runs) };
  }
  if (!root) return { status: vm.status ?? {}, release: true };
  const message = `waiting for Volume "${root.metadata.name}" to go`;
  return {
    status: notReady(baseStatus(input), "Terminating", "Terminating", message),
    actions: isDeleting(root) ? [] : [{ do: "deleteRoot", root }],
  };
}
