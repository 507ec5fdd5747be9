import type { ImportJob } from "../../../image/job.ts";

export type Job = Pick<ImportJob, "progress" | "signal">;

export interface CopyingJob extends Job {
  /** Rejects if what was copied from disks at rest can't be trusted. */
  confirm(): Promise<void>;
}
