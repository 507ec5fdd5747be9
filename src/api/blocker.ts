/** Why something can't go ahead yet, as its Ready condition will say. */
export interface Blocker {
  reason: string;
  message: string;
}
