import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import { bytes, commonStatus, objectName, rules, usedBy } from "./fields.ts";
import { mounts, user, vmm } from "./guest.ts";
import { imageContent } from "./image-content.ts";
import { platform } from "./platform.ts";
import { inheritedSettings } from "./virtual-machine.ts";

const spec = z
  .object({
    virtualMachine: objectName.describe("A VM in this namespace."),
    memory: z.boolean().default(true).describe("Saves the running guest too, and not only its disks."),
  })
  .meta(rules({ rule: "self == oldSelf", message: "can't be changed; create a new Snapshot instead" }));

const machine = z.object({
  microVM: z.string().describe("The run that it was saved from."),
  vmm,
  cpus: z.int(),
  memoryBytes: bytes,
  maxCpus: z.int().optional(),
  maxMemoryBytes: bytes.optional(),
  virtioSlots: z.int().optional().describe("As in its MicroVM."),
  slots: z.array(z.int()).optional().describe("The slot of each of the Volumes."),
  user: user.describe("The user that the guest had been given."),
  mounts: mounts.describe("The mounts that it had been given."),
  display: z.boolean(),
  platform: platform.optional(),
  credentials: z.string().optional().describe("A digest of the keys that the guest let in."),
  onlyForRollback: z
    .boolean()
    .optional()
    .describe("The guest can't take a new identity, so forks boot from the disks."),
});

const source = z.object({
  hostName: z.string(),
  disk: z.string().describe("The Disk of the VM's root."),
  volumes: z
    .array(z.object({ name: z.string().describe("The name that the guest knows it by."), disk: z.string() }))
    .optional()
    .describe("The VM's data Volumes, in the guest's order."),
  image: z.string().describe("The MachineImage that the VM began with."),
  like: imageContent.describe("The image that the root disk began as, with the VM's memory size."),
  sizeBytes: bytes.optional().describe("The size of its disks and memory, which counts against a quota."),
  settings: inheritedSettings.optional().describe("What its forks get, unless they set their own."),
  warning: z.string().optional().describe("How it, or its forks, differ from its VM."),
  machine: machine.optional().describe("The hardware that its memory needs."),
});

const status = z.object({
  phase: z.enum(["Pending", "Saving", "Ready", "Failed", "Terminating"]).optional(),
  source: source.optional().describe("What it is made from."),
  content: imageContent.optional().describe("Its root disk, as an image."),
  volumes: z.array(imageContent).optional().describe("Each of source.volumes, as an image."),
  copies: z
    .array(z.object({ hostName: z.string(), ready: z.boolean(), message: z.string().optional() }))
    .optional()
    .describe("The other hosts that it is copied to, for their forks."),
  usedBy,
  ...commonStatus,
});

export type SnapshotSource = z.output<typeof source>;
export type SnapshotStatus = z.output<typeof status>;
export type Snapshot = Resource<z.output<typeof spec>, SnapshotStatus>;

export const schema: Schema = {
  description: "A VM's disks and memory at one instant, to fork or to roll back to. It outlives the VM.",
  spec,
  status,
  columns: [
    PHASE,
    { name: "VM", jsonPath: ".spec.virtualMachine" },
    { name: "Memory", jsonPath: ".spec.memory" },
    { name: "Host", jsonPath: ".status.source.hostName" },
    AGE,
    MESSAGE,
  ],
};
