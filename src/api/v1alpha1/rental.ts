import * as z from "zod";
import type { Resource } from "../meta.ts";
import { volumeReach, workerSize } from "./cluster.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import { commonStatus, ipv4Range, kubernetesVersion, monotonicTime, objectName, price, rules } from "./fields.ts";

/** These end up in a guest's files and commands, so none may hold anything but its own plain characters. */
const join = z.object({
  version: kubernetesVersion,
  node: objectName,
  server: z
    .string()
    .max(32)
    .regex(/^https:\/\/[0-9.]+:[0-9]+$/),
  ca: z
    .string()
    .max(16_384)
    .regex(/^[A-Za-z0-9+/=]+$/)
    .describe("The cluster's certificate, as base64 of PEM."),
  token: z
    .string()
    .max(23)
    .regex(/^[a-z0-9]{6}\.[a-z0-9]{16}$/)
    .describe("A bootstrap token, which works only for this node, and only while it is not Ready."),
  pods: ipv4Range.describe("The cluster's pod range."),
  subnet: ipv4Range.describe("This node's part of it."),
  dns: z.boolean(),
  tunnel: z
    .object({ network: ipv4Range, mtu: z.int().min(576).max(8950) })
    .optional()
    .describe("It is not on the cluster's Network, and reaches that through the server's port, over UDP."),
});

const spec = z
  .object({
    clusterUID: z.string().max(64),
    offer: objectName.optional(),
    pricePerHour: price.describe("The Rental is refused unless this is the Offer's price."),
    size: z.object(workerSize).optional().describe("In place of an Offer, for this installation's own Clusters."),
    volumes: volumeReach.optional(),
    join,
  })
  .meta(
    rules(
      { rule: "self == oldSelf", message: "can't be changed; delete the Rental instead" },
      { rule: "has(self.offer) != has(self.size)", message: "needs exactly one of offer and size" },
    ),
  );

const receipt = z.object({
  payload: z.string().describe("JSON."),
  signature: z.string().describe("ed25519 over the payload, in base64."),
});

const status = z.object({
  phase: z.enum(["Pending", "Provisioning", "Active", "Failed", "Terminating"]).optional(),
  vm: z.object({ name: z.string(), uid: z.string() }).optional().describe("Its one VirtualMachine."),
  receipt: receipt.optional(),
  startedAt: z.string().optional().describe("When its guest first answered, and charging began."),
  cost: z.number().optional().describe("The cost so far, as of the last whole minute."),
  warmingSince: monotonicTime.optional().describe("Since when it has waited for a warm Snapshot, or for its fork."),
  blockedSince: monotonicTime.optional().describe("Since when no host has been able to take its VM."),
  ...commonStatus,
});

export type Join = z.output<typeof join>;
export type Receipt = z.output<typeof receipt>;
export type RentalStatus = z.output<typeof status>;
export type Rental = Resource<z.output<typeof spec>, RentalStatus>;

export const schema: Schema = {
  description: "An accepted Offer, its VM and its signed receipt. It is in the buyer's namespace at the provider.",
  spec,
  status,
  rules: [{ rule: "self.metadata.name.size() <= 63", message: "metadata.name may have 63 characters at most" }],
  columns: [
    PHASE,
    { name: "Offer", jsonPath: ".spec.offer" },
    { name: "Price/h", jsonPath: ".spec.pricePerHour", type: "number" },
    { name: "Cost", jsonPath: ".status.cost", type: "number" },
    AGE,
    MESSAGE,
  ],
};
