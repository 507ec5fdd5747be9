import * as z from "zod";
import { AGE, type Definition, MESSAGE, PHASE, READY } from "./definition.ts";
import { bytes, commonStatus, fixed, mark, objectName, rules } from "./fields.ts";
import { accelerator, cpus, display, egress, ports, publishedPorts, stopGraceSeconds, vmm } from "./guest.ts";
import { boot } from "./image-content.ts";
import { MicroVMs } from "./kinds.ts";
import type { Resource } from "./meta.ts";

const disk = z.object({
  name: objectName.describe("A Disk in this namespace."),
  serial: z
    .string()
    .max(20)
    .regex(/^[a-z0-9.-]+$/)
    .describe("What the guest knows it by."),
  volume: objectName.optional().describe("The name of the user's Volume, for a data disk."),
  sizeBytes: bytes.describe("The run waits until the Disk is this large."),
});

const fields = z.object({
  vmm,
  accelerator,
  cpus,
  memoryBytes: bytes,
  boot: boot.default("kit"),
  display,
  hostname: objectName,
  instanceID: objectName,
  mac: z
    .string()
    .max(17)
    .regex(/^([0-9a-f]{2}:){5}[0-9a-f]{2}$/),
  disks: z.array(disk).min(1).max(13).describe("The first is the root."),
  secret: objectName.describe("A Secret in this namespace that holds the run's SSH keys and user data."),
  egress,
  ports,
  stopGraceSeconds,
});

const bootFields = Object.keys(fields.shape).filter((field) => field !== "stopGraceSeconds");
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
]);

const status = z.object({
  phase: z.enum(["Pending", "Preparing", "Booting", "Running", "Releasing", "Lost", "Failed"]).optional(),
  lostReason: lostReason.optional(),
  bootedAt: z.string().optional(),
  ip: z.string().optional(),
  ports: publishedPorts,
  runtime: z
    .object({ pid: z.int().describe("The VMM's."), invocationID: z.string(), accelerator: z.enum(["kvm", "tcg"]) })
    .optional(),
  releasingSince: mark.optional().describe("When the guest was first asked to shut down."),
  ...commonStatus,
});

export type MicroVMLostReason = z.output<typeof lostReason>;
export type MicroVMSpec = z.output<typeof spec>;
export type MicroVMStatus = z.output<typeof status>;
export type MicroVM = Resource<MicroVMSpec, MicroVMStatus>;

export const definition: Definition = {
  kind: MicroVMs,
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
