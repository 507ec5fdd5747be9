import { condition } from "../../../api/meta.ts";
import type { BackupSchedule, BackupScheduleStatus } from "../../../api/v1alpha1/backup-schedule.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { warning } from "../../../kube/runtime/events.ts";

/** A backup that failed, or that ended with an earlier manager, is made again after this at most. */
const RETRY_MS = 600_000;
/** The wall clock may be set meanwhile. */
const LONGEST_WAIT_MS = 60_000;

/** A backup that this manager began. */
export interface Attempt {
  began: string;
  isOver: boolean;
  failure?: string;
}

export interface ObservedSchedule {
  schedule: BackupSchedule;
  attempt?: Attempt;
  /** Why no backup may begin now. */
  hold?: string;
  wallMs: number;
}

export function decideSchedule({
  schedule,
  attempt,
  hold,
  wallMs,
}: ObservedSchedule): Decision<BackupScheduleStatus, { began: string }> {
  const { spec, metadata } = schedule;
  const status: BackupScheduleStatus = { ...schedule.status };
  if (attempt?.isOver && attempt.began === status.lastAttempt) {
    status.failure = attempt.failure;
    if (!attempt.failure) status.lastSuccess = attempt.began;
  }
  const isNewFailure = status.failure !== undefined && status.failure !== schedule.status?.failure;
  const event = isNewFailure ? warning("BackupFailed", `${status.failure}`) : undefined;
  if (attempt && !attempt.isOver) return { status: described(status, "backing up") };
  if (hold) return { status: described(status, hold), event };

  const everyMs = spec.everySeconds * 1000;
  const gapMs = status.lastSuccess === status.lastAttempt ? everyMs : Math.min(everyMs, RETRY_MS);
  const isEdited = status.attemptedGeneration !== metadata.generation;
  const waitMs = status.lastAttempt && !isEdited ? gapMs - Math.abs(wallMs - Date.parse(status.lastAttempt)) : 0;
  if (waitMs > 0) return { status: described(status), event, recheckMs: Math.min(waitMs, LONGEST_WAIT_MS) };
  const began = new Date(wallMs).toISOString();
  const begun = { ...status, lastAttempt: began, attemptedGeneration: metadata.generation };
  return { status: described(begun, "backing up"), event, actions: [{ began }] };
}

function described(status: BackupScheduleStatus, activity?: string): BackupScheduleStatus {
  const { failure, lastSuccess } = status;
  const message =
    failure ?? activity ?? (lastSuccess ? undefined : "its first backup was cut short, and will be made again");
  const reason = failure ? "BackupFailed" : lastSuccess ? "BackedUp" : "Waiting";
  return { ...status, message, conditions: [condition("Ready", reason === "BackedUp", reason, message)] };
}
