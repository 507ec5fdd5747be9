import type { Blocker } from "../../../api/blocker.ts";
import { condition } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { Choice, NodeClaimStatus } from "../../../api/v1alpha1/node-claim.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { warning } from "../../../kube/runtime/events.ts";
import { steady } from "../../blocker.ts";
import type { Admission } from "../cluster/tenant/join.ts";
import type { Node } from "../cluster/tenant/kinds.ts";
import type { ObservedClaim } from "./observe.ts";
import type { Order } from "./rental.ts";

/** How often to poll what no watch reports: a vault, other providers' Offers, or a provider's return. */
export const RETRY_MS = 3000;

export type ClaimAction =
  | { do: "addEntry"; choice: Choice }
  | { do: "grantToken"; token: string }
  | { do: "grantBinding" }
  | { do: "revoke"; admission: Admission }
  | { do: "rent"; order: Order }
  | { do: "release"; choice: Choice; rental: Rental }
  | { do: "removeEntry"; choice: Choice }
  | { do: "deleteNode"; node: Node }
  | { do: "deleteSelf" };

export type ClaimDecision = Decision<NodeClaimStatus, ClaimAction>;
export type Phase = NonNullable<NodeClaimStatus["phase"]>;

export function notReady(
  { claim }: Pick<ObservedClaim, "claim">,
  phase: Phase,
  blocker: Blocker,
  more?: NodeClaimStatus,
): NodeClaimStatus {
  const { choice, rental, machine, cost } = claim.status ?? {};
  const { reason, message } = blocker.reason.endsWith("Unreachable") ? steady(blocker, claim.status?.message) : blocker;
  return {
    choice,
    rental,
    machine,
    cost,
    ...more,
    phase,
    message,
    conditions: [condition("Ready", false, reason, message)],
  };
}

/** Ends a claim: as Lost if its worker was running, and otherwise as Failed. */
export function end(observed: Pick<ObservedClaim, "claim">, reason: Reason, message: string): ClaimDecision {
  const phase = observed.claim.status?.phase === "Running" ? "Lost" : "Failed";
  return { status: notReady(observed, phase, { reason, message }), event: warning(reason, message) };
}
