import type { ImportJob } from "../../../image/job.ts";

export type Job = Pick<ImportJob, "progress" | "signal">;
