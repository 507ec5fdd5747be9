import * as z from "zod";
import type { Resource } from "../meta.ts";
import { volumeReach, workerSize } from "./cluster.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import { commonStatus, monotonicTime, objectName, rules } from "./fields.ts";

const spec = z
  .object({
    cluster: objectName.describe("A Cluster in this namespace."),
    ...workerSize,
    volumes: volumeReach.optional(),
    adoptJoinedNode: z.boolean().default(false).describe("It rents nothing, and takes over the Node of its name."),
  })
  .meta(rules({ rule: "self == oldSelf", message: "can't be changed; delete the NodeClaim instead" }));

export const choice = z.object({
  clusterUID: z.string(),
  vault: z.enum(["Secrets", "Vault"]),
  provider: z.string(),
  offer: z.string().optional().describe("Absent where this installation rents to itself for nothing."),
  pricePerHour: z.number().optional(),
});

const stopwatch = z.object({
  spentMs: z.int(),
  since: monotonicTime.optional().describe("Absent while it is stopped."),
});

const status = z.object({
  phase: z
    .enum(["Pending", "Bidding", "Provisioning", "Joining", "Adopting", "Running", "Failed", "Lost", "Released"])
    .optional(),
  choice: choice.optional().describe("Recorded before anything is rented, and never changed."),
  rental: z
    .object({ name: z.string(), uid: z.string() })
    .optional()
    .describe("Its one Rental, once that has been observed."),
  machine: z
    .object({ vmID: z.string(), address: z.string(), hostKeys: z.array(z.string()) })
    .optional()
    .describe("From its verified receipt. The address is its Node's."),
  cost: z.number().optional().describe("The cost so far, as its provider reports it."),
  waited: stopwatch.optional().describe("The time that counts toward its deadline."),
  ...commonStatus,
});

export type Choice = z.output<typeof choice>;
export type Stopwatch = z.output<typeof stopwatch>;
export type NodeClaimStatus = z.output<typeof status>;
export type NodeClaim = Resource<z.output<typeof spec>, NodeClaimStatus>;

export const schema: Schema = {
  description: "One wanted worker of a Cluster. Deleting it releases the machine.",
  spec,
  status,
  rules: [
    {
      rule: "self.metadata.name.startsWith(self.spec.cluster + '-node') && self.metadata.name.matches('-node[1-9][0-9]{0,8}$')",
      message: "metadata.name is its Node's, and must be the cluster's name, -node, and a number",
    },
  ],
  columns: [
    PHASE,
    { name: "Cluster", jsonPath: ".spec.cluster" },
    { name: "Provider", jsonPath: ".status.choice.provider" },
    { name: "Offer", jsonPath: ".status.choice.offer" },
    { name: "Price/h", jsonPath: ".status.choice.pricePerHour", type: "number" },
    { name: "Cost", jsonPath: ".status.cost", type: "number" },
    { name: "Address", jsonPath: ".status.machine.address", wide: true },
    { name: "Rental", jsonPath: ".status.rental.name", wide: true },
    AGE,
    MESSAGE,
  ],
};
