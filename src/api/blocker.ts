import type { Reason } from "./reasons.ts";

/** Why something can't go ahead yet, as its Ready condition will say. */
export interface Blocker {
  reason: Reason;
  message: string;
}
