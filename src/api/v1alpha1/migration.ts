import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import { commonStatus, monotonicTime, objectName, rules } from "./fields.ts";

const phase = z
  .enum(["Copying", "Switched", "RollingBack", "Succeeded", "Failed"])
  .describe("From Switched on, the disks are the target's.");

const route = {
  from: objectName,
  to: objectName,
  live: z.boolean().describe("Whether the guest keeps running."),
  cause: z.enum(["HostName", "Request", "Drain", "HostSelector"]),
};

/** A move as its VirtualMachine's status has it. That is the record which counts, and a Migration copies it. */
export const move = z.object({
  ...route,
  name: z.string().describe("Its Migration's."),
  number: z.int(),
  phase,
  message: z.string(),
  request: z.string().describe("Tells what it was begun for from a later wish."),
  volumes: z.array(z.string()).describe("The Volumes that move, the root among them."),
  memoryBytes: z.int().describe("The room that is kept on the target."),
  sourceRun: z.string().optional(),
  targetRun: z.string().optional(),
  since: monotonicTime.describe("When it began or, once it is over, ended."),
  failures: z.int().optional().describe("How many moves for the same request have failed before it."),
});

const spec = z
  .object({ virtualMachine: objectName, ...route })
  .meta(rules({ rule: "self == oldSelf", message: "is a record, and can't be changed" }));

const status = z.object({
  phase: phase.optional(),
  endedAt: z.string().optional(),
  ...commonStatus,
});

export type MigrationState = z.output<typeof move>;
export type Migration = Resource<z.output<typeof spec>, z.output<typeof status>>;

export const schema: Schema = {
  description: "The record of one move of a VM between hosts. hearth writes it.",
  spec,
  status,
  columns: [
    PHASE,
    { name: "VM", jsonPath: ".spec.virtualMachine" },
    { name: "From", jsonPath: ".spec.from" },
    { name: "To", jsonPath: ".spec.to" },
    { name: "Cause", jsonPath: ".spec.cause", wide: true },
    AGE,
    MESSAGE,
  ],
};
