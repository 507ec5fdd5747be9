import * as z from "zod";
import { AGE, type Definition, MESSAGE, PHASE, READY } from "./definition.ts";
import {
  commonStatus,
  fixed,
  mark,
  NO_SHRINKING,
  objectName,
  restartKey,
  restartPolicy,
  rules,
  size,
} from "./fields.ts";
import { accelerator, cpus, egress, ports, publishedPorts, stopGraceSeconds, vmm } from "./guest.ts";
import { VirtualMachines } from "./kinds.ts";
import type { Resource } from "./meta.ts";
import { STARTER_IMAGE } from "./names.ts";

const NEW_VM = "create a new VM instead";

const spec = z
  .object({
    action: z.enum(["start", "stop"]).default("start").describe("Whether it should run."),
    restartKey: restartKey.describe("Change it for a new run, also after the guest powered off."),
    image: objectName.default(STARTER_IMAGE).describe("The MachineImage that its root disk starts from."),
    cpus,
    memory: size("64Mi", "4Ti").optional().describe("By default, what the image recommends."),
    disk: size("64Mi", "16Ti", NO_SHRINKING)
      .optional()
      .describe("The size of the root disk. By default 1Gi, or the image's size if that is larger."),
    root: z
      .object({ driver: z.enum(["local"]).default("local") })
      .prefault({})
      .describe("Where the root disk is kept."),
    vmm: vmm.optional().describe("The virtual machine monitor. By default qemu."),
    accelerator,
    egress,
    ports,
    hostName: objectName.optional().describe("The only host that may run it."),
    hostSelector: z.record(z.string(), z.string()).optional().describe("Labels that its host must have."),
    restartPolicy: restartPolicy
      .default("OnFailure")
      .describe("When a run that ended is replaced. The guest's own poweroff is not a failure."),
    stopGraceSeconds,
    ttlSeconds: z.int().min(1).max(2_000_000_000).optional().describe("Delete it this long after its creation."),
    deleteOnStop: z.boolean().default(false).describe("Delete it once a run has ended and no other follows."),
  })
  .meta(rules(fixed("image", NEW_VM), fixed("vmm", NEW_VM), fixed("root", NEW_VM)));

const run = z.object({
  name: z.string(),
  uid: z.string().optional().describe("Set once its MicroVM has been seen."),
  hostName: z.string(),
  memoryBytes: z.int(),
  restartKey: z.string(),
  settings: z.record(z.string(), z.string()).describe("A digest of each field that takes effect at a start."),
  since: mark,
  end: z
    .object({
      cause: z.enum(["Requested", "Interrupted", "Poweroff", "Failure"]),
      message: z.string(),
      at: mark,
    })
    .optional(),
});

const status = z.object({
  phase: z.enum(["Pending", "Running", "Stopping", "Stopped", "Terminating", "Error"]).optional(),
  id: z.string().optional().describe("Its lasting instance id."),
  mac: z.string().optional(),
  ip: z.string().optional().describe("The guest's address on its own network."),
  architecture: z.string().optional(),
  vmm: vmm.optional(),
  cpus: z.int().optional(),
  memory: z.string().optional(),
  hostName: z.string().optional().describe("Where it runs now."),
  hostIP: z.string().optional(),
  microVM: z.string().optional().describe("The name of the current run."),
  ports: publishedPorts,
  sshHostKeys: z.array(z.string()).optional(),
  sshSecret: z.string().optional().describe("The Secret that holds its SSH keys."),
  agent: z
    .object({ hostName: z.string(), address: z.string(), port: z.int() })
    .optional()
    .describe("Where its SSH, console and log streams are served."),
  rootVolume: z.object({ name: z.string(), uid: z.string() }).optional(),
  runs: z.int().optional().describe("How many runs it has begun."),
  failures: z.int().optional().describe("How many runs in a row have failed soon after starting."),
  run: run.optional().describe("The latest run, until it is cleared away."),
  born: mark.optional().describe("Its creation, on the manager's boot clock."),
  ...commonStatus,
});

export type VirtualMachineSpec = z.input<typeof spec>;
export type VirtualMachineStatus = z.output<typeof status>;
export type Run = z.output<typeof run>;
export type VirtualMachine = Resource<z.output<typeof spec>, VirtualMachineStatus>;

export const definition: Definition = {
  kind: VirtualMachines,
  description: "A durable virtual machine: its identity and disks outlast each run.",
  shortNames: ["vm"],
  spec: spec.prefault({}),
  status,
  rules: [
    { rule: "self.metadata.name.size() <= 63", message: "metadata.name is the hostname, so 63 characters at most" },
  ],
  columns: [
    PHASE,
    READY,
    { name: "Image", jsonPath: ".spec.image" },
    { name: "CPUs", jsonPath: ".status.cpus", type: "integer" },
    { name: "Memory", jsonPath: ".status.memory" },
    { name: "Host", jsonPath: ".status.hostName" },
    { name: "IP", jsonPath: ".status.ip", wide: true },
    { name: "VMM", jsonPath: ".status.vmm", wide: true },
    { name: "ID", jsonPath: ".status.id", wide: true },
    AGE,
    MESSAGE,
  ],
};
