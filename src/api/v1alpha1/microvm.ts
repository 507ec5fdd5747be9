import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, READY, type Schema } from "./definition.ts";
import {
  absolutePath,
  agentAddress,
  bytes,
  commonStatus,
  fixed,
  ipv4Range,
  iscsiEndpoint,
  MOST_VOLUMES,
  monotonicTime,
  objectName,
  rules,
} from "./fields.ts";
import {
  accelerator,
  allow,
  cpus,
  display,
  egress,
  exitCodes,
  idleSeconds,
  linkName,
  maxCpus,
  mounts,
  ports,
  publishedPorts,
  stopGraceSeconds,
  user,
  vmm,
} from "./guest.ts";
import { boot } from "./image-content.ts";
import { platform } from "./platform.ts";

const disk = z.object({
  name: objectName.describe("A Disk in this namespace."),
  serial: z
    .string()
    .max(20)
    .regex(/^[a-z0-9.-]+$/)
    .describe("The serial number that the guest sees."),
  volume: objectName.optional().describe("The name of the user's Volume, for a data disk."),
  alias: objectName.optional().describe("The name that the guest knows that Volume by, if it is another."),
  slot: z.int().min(0).max(63).optional().describe("A data disk's place in the machine. By default its place here."),
  sizeBytes: bytes.describe("The run waits until the Disk is this large."),
  endpoint: iscsiEndpoint.optional().describe("Where its bytes are, on shared storage."),
  node: z.string().max(253).optional().describe("The Longhorn node that serves them."),
});

const folder = z.object({
  hostPath: absolutePath,
  path: absolutePath.describe("Where the guest mounts it."),
  readOnly: z.boolean(),
  uid: z.int().describe("The guest's uid for the folder's owner."),
});

const network = z.object({
  name: objectName,
  uid: z.string().max(64),
  bridge: linkName.optional(),
  lease: z
    .object({
      address: ipv4Range.describe("With the prefix's length."),
      gateway: ipv4Range,
      mtu: z.int(),
      subnet: ipv4Range.optional().describe("A worker's pods, which it may also send for."),
    })
    .optional()
    .describe("Absent on an existing bridge."),
});

const incoming = z.object({
  from: objectName.describe("The host that sends the guest."),
  resume: z.boolean().default(false).describe("The disks are now this run's, so the guest may resume."),
});

const outgoing = z.object({ to: agentAddress, uid: z.string().describe("The UID of the target's MicroVM.") });

const fields = z.object({
  vmm,
  accelerator,
  cpus,
  memoryBytes: bytes,
  maxCpus,
  maxMemoryBytes: bytes.optional().describe("The size of the machine, where a balloon holds the guest to memoryBytes."),
  boot: boot.default("kit"),
  display,
  hostname: objectName,
  instanceID: objectName,
  mac: z
    .string()
    .max(17)
    .regex(/^([0-9a-f]{2}:){5}[0-9a-f]{2}$/),
  machineID: z
    .string()
    .max(32)
    .regex(/^[0-9a-f]{32}$/)
    .optional()
    .describe("Replaces the machine ID on the root disk."),
  restore: objectName
    .optional()
    .describe("A snapshot's Disk. The guest resumes from it, unless a guest has already run on the root disk."),
  disks: z
    .array(disk)
    .min(1)
    .max(1 + MOST_VOLUMES)
    .describe("The first is the root."),
  virtioSlots: z
    .int()
    .optional()
    .describe("Data disks in the slots below this are virtio devices, and the others SCSI. By default all are virtio."),
  folders: z.array(folder).max(16).optional().describe("The host's folders that it shares."),
  mounts: mounts.describe("The mounts of its data disks."),
  user,
  secret: objectName.describe("A Secret in this namespace that holds the run's SSH keys and user data."),
  keys: z.string().max(64).optional().describe("A digest of the keys in that Secret, which changes when they do."),
  network: network.optional().describe("By default it has a private one."),
  egress: egress.default("internet"),
  allow,
  ports,
  idleSeconds,
  pause: z.boolean().optional().describe("The guest is to be saved, and its VMM ended."),
  resume: z.string().max(64).optional().describe("The id of the saved guest that may go on. Its memory is reserved."),
  pooled: z.boolean().optional().describe("Its VM has yet to be claimed, so nothing may reach the guest."),
  platform: platform.optional(),
  stopGraceSeconds,
  incoming: incoming
    .optional()
    .describe("Set on a live migration's target, which receives a running guest and does not boot."),
  outgoing: outgoing
    .optional()
    .describe("Set on a live migration's source. Once the guest is sent, it resumes here only if this is removed."),
});

const LIVE_FIELDS = [
  "stopGraceSeconds",
  "incoming",
  "outgoing",
  "egress",
  "allow",
  "idleSeconds",
  "pause",
  "resume",
  "pooled",
  "hostname",
  "cpus",
  "memoryBytes",
  "disks",
  "mounts",
  "user",
  "keys",
  "ports",
];
const bootFields = Object.keys(fields.shape).filter((field) => !LIVE_FIELDS.includes(field));
const spec = fields.meta(rules(...bootFields.map((field) => fixed(field, "a MicroVM is one run"))));

const lostReason = z.enum([
  "HostRebooted",
  "HostShutdown",
  "UnitGone",
  "UnitFailed",
  "OOMKilled",
  "VMMExited",
  "GuestPoweroff",
  "GuestReboot",
  "IdentityMismatch",
  "SavedGuestMissing",
]);

const status = z.object({
  phase: z
    .enum([
      "Pending",
      "Preparing",
      "Booting",
      "Running",
      "Pausing",
      "Paused",
      "Resuming",
      "Releasing",
      "Lost",
      "Failed",
    ])
    .optional(),
  lostReason: lostReason.optional(),
  bootedAt: z.string().optional(),
  ip: z.string().optional(),
  ports: publishedPorts,
  runtime: z
    .object({ pid: z.int().describe("The VMM's."), invocationID: z.string(), accelerator: z.enum(["kvm", "tcg"]) })
    .optional(),
  transfer: z
    .object({ stage: z.enum(["Waiting", "Received", "Sending", "Sent", "Failed"]), message: z.string().optional() })
    .optional()
    .describe("Its part in a live migration."),
  saved: z
    .object({
      id: z.string(),
      by: z.enum(["request", "idle"]),
      wanted: z.boolean().optional().describe("A command, a login or a connection waits for it."),
      failures: z.int().optional().describe("How many VMMs in a row have failed to resume it."),
      failure: z.string().optional(),
      failedAt: monotonicTime.optional(),
    })
    .optional()
    .describe("Set while its guest is in files, from the end of a pause's save until it runs again."),
  policy: z
    .string()
    .optional()
    .describe("A digest of the egress and allow in force. Absent if this run can't change them."),
  applied: z
    .record(z.string(), z.string())
    .optional()
    .describe("For each part of the spec that this run can change, a digest of what is in force."),
  slots: z.record(z.string(), z.int()).optional().describe("The slot of each data Disk that the VMM has open."),
  exitCodes,
  pooled: z.boolean().optional().describe("It has yet to be handed to whoever claims its VM."),
  releasingSince: monotonicTime.optional().describe("When the guest was first asked to shut down."),
  ...commonStatus,
});

export type MicroVMLostReason = z.output<typeof lostReason>;
export type RunDisk = z.output<typeof disk>;
export type RunFolder = z.output<typeof folder>;
export type Outgoing = z.output<typeof outgoing>;
export type MicroVMSpec = z.output<typeof spec>;
export type MicroVMStatus = z.output<typeof status>;
export type MicroVM = Resource<MicroVMSpec, MicroVMStatus>;

export const schema: Schema = {
  description: "One run of a guest on one host. It is never booted twice.",
  shortNames: ["mvm"],
  spec,
  status,
  rules: [{ rule: "self.metadata.name.size() <= 63", message: "metadata.name may have 63 characters at most" }],
  columns: [
    PHASE,
    READY,
    { name: "VMM", jsonPath: ".spec.vmm" },
    { name: "Accelerator", jsonPath: ".status.runtime.accelerator" },
    { name: "PID", jsonPath: ".status.runtime.pid", type: "integer" },
    AGE,
    MESSAGE,
  ],
};
