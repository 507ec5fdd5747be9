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

/**
 * A migration as its VirtualMachine's status records it. That record is authoritative, and the Migration object is a
 * copy.
 */
export const move = z.object({
  ...route,
  name: z.string().describe("The name of its Migration."),
  number: z.int(),
  phase,
  message: z.string(),
  request: z.string().describe("Identifies the request that began it, to tell that from a later request."),
  volumes: z.array(z.string()).describe("The Volumes that move, the root among them."),
  memoryBytes: z.int().describe("The memory that is reserved on the target."),
  sourceRun: z.string().optional(),
  targetRun: z.string().optional(),
  since: monotonicTime.describe("When it began or, once it is over, ended."),
  failures: z.int().optional().describe("How many migrations for the same request have failed before it."),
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
  description: "The record of one migration of a VM between hosts. hearth writes it.",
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
