import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { commonStatus, monotonicTime } from "./fields.ts";
import { templateSpec } from "./virtual-machine.ts";

const spec = z.object({
  size: z.int().min(0).max(1000).default(1).describe("How many Ready VMs to keep for claims."),
  template: z
    .object({ spec: templateSpec.prefault({}).describe("Any VirtualMachine's spec.") })
    .prefault({})
    .describe("What its VMs are made from. A change replaces those that are unclaimed."),
});

const status = z.object({
  ready: z.int().optional().describe("How many VMs can be claimed now."),
  starting: z.int().optional(),
  revision: z
    .string()
    .optional()
    .describe("A digest of the template and its Snapshot or image. Only such VMs are given out."),
  created: z.int().optional().describe("How many VMs it has begun to make. Each has its number in its name."),
  failures: z.int().optional().describe("How many of its VMs have failed in a row."),
  failure: z.object({ message: z.string(), at: monotonicTime }).optional().describe("The last of those."),
  ...commonStatus,
});

export type PoolSpec = z.input<typeof spec>;
export type PoolStatus = z.output<typeof status>;
export type Pool = Resource<z.output<typeof spec>, PoolStatus>;

export const schema: Schema = {
  description: "Keeps VMs Ready, so that a claim gets one at once. It is Ready when it is full.",
  spec: spec.prefault({}),
  status,
  rules: [{ rule: "self.metadata.name.size() <= 63", message: "metadata.name may have 63 characters at most" }],
  columns: [
    READY,
    { name: "Size", jsonPath: ".spec.size", type: "integer" },
    { name: "Available", jsonPath: ".status.ready", type: "integer" },
    { name: "Starting", jsonPath: ".status.starting", type: "integer" },
    AGE,
    MESSAGE,
  ],
};
