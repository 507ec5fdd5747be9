// A new fork gets its source's settings before anything is made for it.
import type { VMDecision } from "../decision.ts";
import { baseStatus, lacksSettings, notReady, type StatusInput } from "../status.ts";

export function decideInheritance(input: StatusInput): VMDecision | undefined {
  if (!input.inheritance || !lacksSettings(input)) return undefined;
  return {
    status: notReady(baseStatus(input), "Pending", "Preparing", "taking its source's settings"),
    transient: true,
    actions: [{ do: "inherit", spec: input.inheritance.patch }],
  };
}
