// Shows how a VM's user data and entrypoint ended, so that a job which failed does not look like one that passed.
import { type Condition, condition, conditionOf } from "../../../api/meta.ts";
import type { ExitCodes } from "../../../api/v1alpha1/guest.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { warning } from "../../../kube/runtime/events.ts";
import type { VMDecision } from "./decision.ts";

export function withOutcome(vm: VirtualMachine, decision: VMDecision): VMDecision {
  const { status } = decision;
  const outcome = outcomeOf(vm, status.exitCodes);
  if (!outcome) return decision;
  const conditions = [...(status.conditions ?? []).filter(({ type }) => type !== "Succeeded"), outcome];
  const { reason, message } = outcome;
  if (!message) return { ...decision, status: { ...status, conditions } };
  const isNews = conditionOf(vm.status, "Succeeded")?.reason !== reason;
  const hasNothingElseToSay = !status.message || conditionOf(status, "Ready")?.reason === "Poweroff";
  return {
    ...decision,
    status: { ...status, conditions, message: hasNothingElseToSay ? message : status.message },
    event: isNews ? warning(reason, message) : decision.event,
  };
}

function outcomeOf({ spec }: VirtualMachine, codes: ExitCodes | undefined): Condition | undefined {
  if (!codes) return undefined;
  const { userData, entrypoint } = codes;
  if (userData) return condition("Succeeded", false, "UserDataFailed", `its user data exited with status ${userData}`);
  if (entrypoint)
    return condition("Succeeded", false, "EntrypointFailed", `its entrypoint exited with status ${entrypoint}`);
  const isOver = spec.entrypoint ? entrypoint !== undefined : userData !== undefined;
  return isOver ? condition("Succeeded", true, "Completed") : undefined;
}
