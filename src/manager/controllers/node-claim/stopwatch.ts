import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { Stopwatch } from "../../../api/v1alpha1/node-claim.ts";
import { elapsedMs } from "../../../kube/runtime/deadline.ts";

const LONGEST_LAP_MS = 30_000;

export interface Reading {
  waited: Stopwatch;
  expired: boolean;
  recheckMs?: number;
}

/**
 * Counts toward a deadline only while `running`. The time spent is written to the status once per lap. A longer gap
 * counts as two laps at most, since no manager was observing during it.
 */
export function readStopwatch(
  before: Stopwatch | undefined,
  running: boolean,
  limitMs: number,
  now: MonotonicTime,
): Reading {
  const lapMs = Math.ceil(Math.min(LONGEST_LAP_MS, limitMs / 4));
  const { spentMs: earlierMs = 0, since } = before ?? {};
  const gapMs = since && elapsedMs(since, now);
  const spentMs = earlierMs + Math.min(gapMs ?? 0, 2 * lapMs);
  if (!running) return { waited: { spentMs: earlierMs }, expired: false };
  const midLap = before && gapMs !== undefined && gapMs < lapMs;
  return {
    waited: midLap ? before : { spentMs, since: now },
    expired: spentMs >= limitMs,
    recheckMs: Math.max(1, Math.min(limitMs - spentMs, midLap ? lapMs - gapMs : lapMs)),
  };
}
