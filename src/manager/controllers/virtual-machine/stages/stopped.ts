// A VM that has no run of its own, and is not about to get one.
import { normal } from "../../../../kube/runtime/events.ts";
import type { VMDecision } from "../decision.ts";
import { type NextStartInput, nextStartRefusal } from "../next-start.ts";
import { baseStatus, notReady, type StatusInput } from "../status.ts";

/** A MicroVM that the status does not name may still write the disks, so nothing starts until it has gone. */
export function waitForEarlierRuns(input: StatusInput): VMDecision {
  const status = { ...baseStatus(input), reservation: input.vm.status?.reservation };
  return { status: notReady(status, "Stopping", "Stopping", "waiting for an earlier run to end") };
}

export function decideStopped(input: StatusInput & NextStartInput): VMDecision {
  const { vm } = input;
  const status = notReady({ ...baseStatus(input), failures: undefined }, "Stopped", "Stopped", "spec.action is stop");
  const refusal = nextStartRefusal(input);
  return {
    status: refusal ? { ...status, conditions: [...(status.conditions ?? []), refusal] } : status,
    actions: vm.spec.deleteOnStop && status.runs ? [{ do: "deleteSelf" }] : [],
    event: vm.status?.phase === "Stopping" ? normal("Stopped", "the guest has stopped") : undefined,
  };
}
