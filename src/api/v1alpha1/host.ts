import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { commonStatus, size } from "./fields.ts";
import { vmm } from "./guest.ts";
import { platform } from "./platform.ts";

const spec = z.object({
  unschedulable: z.boolean().default(false).describe("Keeps new runs off it."),
  drain: z.boolean().default(false).describe("Also moves or stops its guests, as each VM's onDrain says."),
  fence: z
    .enum(["Storage", "PoweredOff"])
    .optional()
    .describe(
      "While the host is unreachable, lets its VMs on shared storage start elsewhere. Storage first cuts the host off from that storage. PoweredOff does not wait.",
    ),
  allocatable: z
    .object({
      cpus: z.int().min(0).optional().describe("Virtual CPUs in all. By default 32 for each of its own."),
      memory: size("0Mi", "1024Ti")
        .optional()
        .describe("Guests' memory in all. By default all but what the host and the VMMs need."),
    })
    .optional()
    .describe("How much its VMs may have."),
});

const status = z.object({
  address: z
    .string()
    .max(15)
    .regex(/^[0-9]{1,3}(\.[0-9]{1,3}){3}$/)
    .optional(),
  streamPort: z.int().optional().describe("Where its agent serves SSH, console and log streams."),
  streamKey: z
    .string()
    .max(64)
    .optional()
    .describe("On a control plane that is not hearth's own, the SHA-256 of the public key that serves its streams."),
  wireguardKey: z
    .string()
    .max(44)
    .regex(/^[A-Za-z0-9+/]{43}=$/)
    .optional()
    .describe("The public key with which it carries Networks."),
  architecture: z.string().optional(),
  accelerator: z.enum(["kvm", "tcg"]).optional().describe("tcg is emulation, used where no guest boots under KVM."),
  vmms: z.array(vmm).optional().describe("The VMMs that work on it."),
  platform: platform.optional(),
  earlierPlatforms: z
    .array(platform)
    .optional()
    .describe("The earlier QEMU releases that it keeps, to restore the memory snapshots that they saved."),
  supervisor: z.enum(["builtin", "systemd"]).optional(),
  unitPrefix: z.string().optional().describe("Begins the name of every unit that hearth may start or stop on it."),
  capacity: z.object({ cpus: z.int(), memory: z.string() }).optional(),
  inUse: z.boolean().optional().describe("Whether it has guests or volumes, so that deleting it needs a fence."),
  bridged: z.boolean().optional().describe("Whether it can carry Networks."),
  layeredDisks: z
    .boolean()
    .optional()
    .describe("Its agent can save Volumes, use disks that rest on a Snapshot's changes, and roll disks back."),
  unusableNetworks: z.record(z.string(), z.string()).optional().describe("For each Network that it can't carry, why."),
  unclaimed: z
    .object({
      units: z.array(z.string()),
      disks: z.array(z.string()),
      runs: z.record(z.string(), z.string()).optional().describe("For each unit that is a VMM, its MicroVM's name."),
    })
    .optional()
    .describe("Orphans: the units and disks on the host that no object accounts for."),
  ...commonStatus,
});

export type HostStatus = z.output<typeof status>;
export type Host = Resource<z.output<typeof spec>, HostStatus>;

export const schema: Schema = {
  description: "A machine that runs an agent. The Lease in its namespace is its heartbeat.",
  spec: spec.prefault({}),
  status,
  columns: [
    READY,
    { name: "Cordoned", jsonPath: ".spec.unschedulable" },
    { name: "Address", jsonPath: ".status.address" },
    { name: "CPUs", jsonPath: ".status.capacity.cpus", type: "integer" },
    { name: "Memory", jsonPath: ".status.capacity.memory" },
    { name: "Accelerator", jsonPath: ".status.accelerator" },
    { name: "VMMs", jsonPath: ".status.vmms" },
    { name: "Supervisor", jsonPath: ".status.supervisor", wide: true },
    AGE,
    MESSAGE,
  ],
};
