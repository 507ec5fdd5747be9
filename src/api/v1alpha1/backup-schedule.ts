import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { commonStatus, objectName } from "./fields.ts";

export const EVERY_SECONDS = { least: 10, most: 31_622_400 };

const spec = z.object({
  repository: z
    .string()
    .max(2048)
    .regex(/^(\/|s3:)/)
    .describe("An absolute path on the manager's machine, or s3:URL/BUCKET."),
  secret: objectName.describe(
    "A Secret in hearth-system, with RESTIC_PASSWORD, and for S3 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
  ),
  everySeconds: z
    .int()
    .min(EVERY_SECONDS.least)
    .max(EVERY_SECONDS.most)
    .default(86_400)
    .describe("The time from the start of one to that of the next."),
  keep: z.int().min(1).max(10_000).default(7).describe("How many complete backups to keep."),
});

const status = z.object({
  lastAttempt: z.string().optional().describe("When the latest backup began."),
  attemptedGeneration: z.int().optional().describe("The generation of the spec that it began with."),
  lastSuccess: z.string().optional().describe("When the latest complete backup began."),
  failure: z.string().optional().describe("Why the latest backup that has ended failed, if it did."),
  ...commonStatus,
});

export type BackupScheduleStatus = z.output<typeof status>;
export type BackupSchedule = Resource<z.output<typeof spec>, BackupScheduleStatus>;

export const schema: Schema = {
  description:
    "Backs the installation up to a restic repository, again and again. It is Ready while the latest backup is complete.",
  spec,
  status,
  columns: [
    READY,
    { name: "Repository", jsonPath: ".spec.repository" },
    { name: "Last good", jsonPath: ".status.lastSuccess", type: "date" },
    AGE,
    MESSAGE,
  ],
};
