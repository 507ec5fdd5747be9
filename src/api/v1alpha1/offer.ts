import * as z from "zod";
import type { Resource } from "../meta.ts";
import { workerSize } from "./cluster.ts";
import { AGE, MESSAGE, type Schema } from "./definition.ts";
import { commonStatus, objectName, price, usedBy } from "./fields.ts";
import { egress } from "./guest.ts";

const spec = z.object({
  ...workerSize,
  pricePerHour: price.describe("In whatever unit buyer and seller have agreed on. A Rental keeps its price."),
  count: z.int().min(0).max(4096).default(1).describe("How many may be rented at once."),
  egress: egress
    .default("internet")
    .describe("For other installations' workers. A buyer on a private address needs all."),
  hostSelector: z.record(z.string(), z.string()).optional().describe("Labels that its VMs' hosts must have."),
  namespaces: z.array(objectName).max(1024).optional().describe("The only namespaces that may rent it."),
});

const status = z.object({
  sold: z.array(z.string()).optional().describe("The UIDs of its Rentals. A Rental gets no VM until it is here."),
  available: z.int().optional(),
  usedBy,
  ...commonStatus,
});

export type OfferStatus = z.output<typeof status>;
export type Offer = Resource<z.output<typeof spec>, OfferStatus>;

export const schema: Schema = {
  description: "A size of worker that this installation sells, and its price.",
  spec,
  status,
  columns: [
    { name: "CPUs", jsonPath: ".spec.cpus", type: "integer" },
    { name: "Memory", jsonPath: ".spec.memory" },
    { name: "Disk", jsonPath: ".spec.disk" },
    { name: "Price/h", jsonPath: ".spec.pricePerHour", type: "number" },
    { name: "Count", jsonPath: ".spec.count", type: "integer" },
    { name: "Available", jsonPath: ".status.available", type: "integer" },
    { name: "Egress", jsonPath: ".spec.egress", wide: true },
    { name: "Namespaces", jsonPath: ".spec.namespaces", wide: true },
    AGE,
    MESSAGE,
  ],
};
