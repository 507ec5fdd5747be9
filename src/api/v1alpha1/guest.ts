// The fields that a VirtualMachine hands down to its runs unchanged.

import * as z from "zod";
import { NETWORK_PORT } from "../addresses.ts";
import { DESTINATION } from "../allow-list.ts";
import { MOUNT_PATH, RESERVED_PATH } from "../mounts.ts";
import { objectName, portNumber, rules } from "./fields.ts";

export const vmm = z.enum(["qemu", "firecracker"]);
export type Vmm = z.output<typeof vmm>;

export const cpus = z.int().min(1).max(255).default(1).describe("Virtual CPUs.");

export const maxCpus = z
  .int()
  .min(1)
  .max(255)
  .optional()
  .describe("With this, cpus can change while the guest runs, up to this many.");

export const user = z
  .object({
    name: z
      .string()
      .max(32)
      .regex(/^[a-z_][a-z0-9_-]*$/)
      .meta(rules({ rule: "self != 'root'", message: "must be another user than root" })),
    uid: z.int().min(1).max(60_000).default(1000).describe("Its uid, if it has to be made."),
  })
  .optional()
  .describe("An ordinary user, who may use sudo and has the VM's keys. The command line logs in as this user.");

const mount = z.object({
  path: z
    .string()
    .max(1024)
    .regex(MOUNT_PATH)
    .meta(
      rules({
        rule: `!self.matches(r'${RESERVED_PATH.source}')`,
        message: "may not hold . or .., or be /etc, /run or another folder of the kernel or of hearth",
      }),
    )
    .describe("Where it appears in the guest."),
  folder: objectName.optional().describe("A SharedFolder."),
  volume: objectName.optional().describe("One of the VM's Volumes. A blank one is formatted as ext4."),
  readOnly: z.boolean().optional().describe("The host enforces this for a folder, and the guest for a Volume."),
  uid: z
    .int()
    .min(0)
    .max(60_000)
    .optional()
    .describe("Who owns a folder's files, or a newly formatted Volume, in the guest. By default spec.user, or root."),
});
export type Mount = z.output<typeof mount>;

export const mounts = z
  .array(
    mount.meta(
      rules({ rule: "has(self.folder) != has(self.volume)", message: "needs exactly one of folder and volume" }),
    ),
  )
  .max(16)
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["path"] })
  .optional()
  .describe("Shared folders and Volumes to mount.");

const exitCode = z.int().min(0).max(255).optional();

export const exitCodes = z
  .object({
    userData: exitCode.describe("Set once the user data has ended."),
    entrypoint: exitCode.describe("Set once the entrypoint has ended."),
  })
  .optional()
  .describe("The exit statuses of the latest run, as its guest reports them.");
export type ExitCodes = NonNullable<z.output<typeof exitCodes>>;

export const accelerator = z
  .enum(["auto", "kvm"])
  .default("auto")
  .describe("auto emulates the CPU where KVM does not work; kvm refuses emulation.");

export const display = z.boolean().default(false).describe("Adds a screen, served over VNC. Needs qemu.");

export const egress = z
  .enum(["internet", "none", "all"])
  .describe("What the guest may connect to. internet bars the host, private and link-local addresses.");
export type Egress = z.output<typeof egress>;

const allowEntry = z.object({
  to: z
    .string()
    .max(253)
    .regex(DESTINATION)
    .describe("An IPv4 address or range, a name, or a wildcard such as *.example.com."),
  ports: z.array(portNumber).min(1).max(64).optional().describe("TCP and UDP ports. By default all traffic."),
});

export const allow = z
  .array(allowEntry)
  .max(256)
  .optional()
  .describe("What the guest may connect to besides its egress.");

export const idleSeconds = z
  .int()
  .min(1)
  .max(2_000_000)
  .optional()
  .describe("Pause it after this long unused. A command, a login or a connection to a published port resumes it.");

export const linkName = z
  .string()
  .max(15)
  .regex(/^[a-zA-Z0-9][a-zA-Z0-9_.-]*$/);

const port = z.object({
  guest: portNumber.describe("The port in the guest."),
  host: z.int().min(1024).max(65535).optional().describe("The port on the host. By default a free one for each run."),
  address: z
    .string()
    .max(15)
    .default("127.0.0.1")
    .meta(rules({ rule: "isIP(self) && ip(self).family() == 4", message: "must be an IPv4 address" }))
    .describe("The host address to listen on."),
  protocol: z.enum(["TCP", "UDP"]).default("TCP").describe("Publish a port twice for both."),
});
export type Port = z.output<typeof port>;

export const ports = z
  .array(
    port.meta(
      rules({
        rule: `self.protocol != 'UDP' || !has(self.host) || self.host != ${NETWORK_PORT}`,
        message: `UDP port ${NETWORK_PORT} carries Networks between hosts; choose another`,
      }),
    ),
  )
  .max(64)
  .optional()
  .describe("Guest ports to publish on the host.");

const publishedPort = z.object({
  guest: z.int(),
  host: z.int(),
  address: z.string(),
  protocol: z.enum(["TCP", "UDP"]),
});
export type PublishedPort = z.output<typeof publishedPort>;

export const publishedPorts = z.array(publishedPort).optional().describe("The ports as they are published.");

export const stopGraceSeconds = z
  .int()
  .min(0)
  .max(3600)
  .default(30)
  .describe("How long the guest may take to shut down before its power is cut.");
