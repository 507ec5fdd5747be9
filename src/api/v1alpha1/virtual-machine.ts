import * as z from "zod";
import { INHERITED_FIELDS } from "../inheritance.ts";
import type { Resource } from "../meta.ts";
import { LABELS, STARTER_IMAGE } from "../names.ts";
import { AGE, MESSAGE, PHASE, READY, type Schema } from "./definition.ts";
import {
  agentAddress,
  commonStatus,
  fixed,
  MOST_VOLUMES,
  monotonicTime,
  nameSet,
  noShrinking,
  objectName,
  type Rule,
  restartKey,
  restartPolicy,
  rules,
  size,
} from "./fields.ts";
import {
  accelerator,
  allow,
  cpus,
  display,
  egress,
  exitCodes,
  idleSeconds,
  maxCpus,
  mounts,
  ports,
  publishedPorts,
  stopGraceSeconds,
  user,
  vmm,
} from "./guest.ts";
import { move } from "./migration.ts";
import { platform } from "./platform.ts";
import { REPLICAS_RULE, storage } from "./volume.ts";

const NEW_VM = "create a new VM instead";

const words = z.array(z.string().max(32_768)).max(256);

const MOST_ENTRYPOINT_CHARACTERS = 131_072;
const lengthOf = (list: string, item: string): string => `(has(self.${list}) ? self.${list}.map(x, ${item}).sum() : 0)`;
const ENTRYPOINT_SIZE_RULE = {
  rule: `${lengthOf("command", "size(x)")} + ${lengthOf("args", "size(x)")} + ${lengthOf("env", "size(x.name) + size(x.value)")} <= ${MOST_ENTRYPOINT_CHARACTERS}`,
  message: "may hold 128Ki characters in all; put large inputs in user data or on a Volume",
};

const entrypoint = z.object({
  command: words.optional().describe("Replaces the image's Entrypoint and Cmd."),
  args: words.optional().describe("Replaces the image's Cmd."),
  env: z
    .array(
      z.object({
        name: z
          .string()
          .max(256)
          .regex(/^[^=]+$/),
        value: z.string().max(32_768).default(""),
      }),
    )
    .max(256)
    .optional()
    .describe("Variables to add to the image's Env."),
  powerOffOnExit: z.boolean().default(false).describe("Powers the guest off when it exits."),
});

/** A rule for the whole object: the field may be removed, but not set once the guest has booted, or while it may. */
function firstBootOnly(field: string): Rule {
  const unchanged = `has(oldSelf.spec.${field}) && self.spec.${field} == oldSelf.spec.${field}`;
  // A VM gets its address when a VMM first runs.
  const neverBooted = "!has(oldSelf.status) || !(has(oldSelf.status.ip) || has(oldSelf.status.run))";
  return {
    rule: `!has(self.spec.${field}) || (${unchanged}) || ${neverBooted}`,
    message: `takes effect only at the first boot; ${NEW_VM}`,
    fieldPath: `.spec.${field}`,
  };
}

/** A rule for the whole object: the field is fixed, except that the manager gives a new fork its source's. */
function fixedOnceInherited(field: string): Rule {
  const isNewFork =
    "has(oldSelf.spec.fromSnapshot) && !(has(oldSelf.status) && (has(oldSelf.status.inherited) || has(oldSelf.status.rootVolume)))";
  const { rule, message } = fixed(field, NEW_VM);
  return {
    rule: `(${rule.replace(/(self|oldSelf)\./g, "$1.spec.")}) || (${isNewFork})`,
    message,
    fieldPath: `.spec.${field}`,
  };
}

const fields = z.object({
  action: z
    .enum(["start", "stop", "pause"])
    .default("start")
    .describe("Whether it should run. pause saves its memory and ends its VMM."),
  restartKey: restartKey.describe("Change it for a new run, also after the guest powered off."),
  image: objectName.default(STARTER_IMAGE).describe("The MachineImage that its root disk starts from."),
  fromSnapshot: objectName.optional().describe("A Snapshot to resume from, in place of an image."),
  rollback: z
    .object({
      snapshot: objectName.describe("A Snapshot of this VM."),
      key: restartKey.describe("Change it to roll back to the same Snapshot again."),
    })
    .optional()
    .describe("Puts its disks and memory back as they were, once. What was written since is lost."),
  snapshots: z
    .object({
      everySeconds: z.int().min(10).max(31_622_400).describe("The time from one to the next, while the VM runs."),
      keep: z.int().min(1).max(100).default(7).describe("How many to keep. Older ones are deleted."),
      memory: z.boolean().default(false).describe("Saves the running guest too."),
    })
    .optional()
    .describe("Takes Snapshots of it on a schedule."),
  cpus,
  memory: size("64Mi", "4Ti").optional().describe("By default, what the image recommends."),
  maxCpus,
  maxMemory: size("64Mi", "4Ti")
    .optional()
    .describe("With this, memory can change while the guest runs, up to this much. At most 16 times memory."),
  disk: size("64Mi", "16Ti")
    .optional()
    .describe(
      "The size of the root disk. By default the image's size plus 512Mi, rounded up to whole Gi, or 8Gi for debian.",
    ),
  root: z.object(storage).meta(rules(REPLICAS_RULE)).prefault({}).describe("Where the root disk is kept."),
  vmm: vmm.optional().describe("The virtual machine monitor. By default the installation's, or else qemu."),
  accelerator,
  credentials: nameSet(64).optional().describe("Credentials whose keys may log in."),
  user,
  userData: z
    .string()
    .max(196_608)
    .optional()
    .describe("For the first boot: anything that cloud-init takes, or on the boot kit a script."),
  userDataSecret: objectName.optional().describe("A Secret that holds the user data, as userData or its only entry."),
  entrypoint: entrypoint.optional().describe("Runs a container image's entrypoint at each boot. {} takes it as it is."),
  volumes: nameSet(MOST_VOLUMES).optional().describe("Volumes to attach. Each appears as /dev/disk/by-id/virtio-NAME."),
  mounts,
  display,
  network: objectName.optional().describe("A Network to join. By default it has a private one."),
  egress: egress.optional().describe("What the guest may connect to. By default its Network's, or else internet."),
  allow,
  ports,
  idleSeconds,
  hostName: objectName.optional().describe("The only host that may run it. Changing it moves the VM."),
  hostSelector: z
    .record(z.string(), z.string().max(63))
    .meta({
      maxProperties: 64,
      ...rules({ rule: "self.all(label, size(label) <= 317)", message: "has a label that is too long" }),
    })
    .optional()
    .describe("Labels that its host must have."),
  onDrain: z
    .enum(["Migrate", "Stop", "Block"])
    .default("Migrate")
    .describe("What a drain of its host does. A VM with hostName stops rather than move."),
  migrationDeadlineSeconds: z
    .int()
    .min(1)
    .max(604_800)
    .optional()
    .describe("How long a migration may copy before it is rolled back. By default 600, and 60 more for each Gi."),
  restartPolicy: restartPolicy
    .default("OnFailure")
    .describe("When a run that ended is replaced. The guest's own poweroff is not a failure."),
  stopGraceSeconds,
  ttlSeconds: z
    .int()
    .min(1)
    .max(2_000_000_000)
    .optional()
    .describe("Delete it this long after its creation, or its claim from a Pool."),
  onExpiry: z
    .enum(["Delete", "Pause", "Stop"])
    .optional()
    .describe("What happens when ttlSeconds has passed. By default Delete. The others remove ttlSeconds."),
  deleteOnStop: z.boolean().default(false).describe("Delete it once a run has ended and no other follows."),
});

export const inheritedSettings = fields.pick(
  Object.fromEntries(INHERITED_FIELDS.map((field) => [field, true])) as Record<(typeof INHERITED_FIELDS)[number], true>,
);
export type InheritedSettings = z.output<typeof inheritedSettings>;

const CONSISTENCY_RULES: Rule[] = [
  {
    rule: "!has(self.userDataSecret) || !has(self.userData) || self.userData == ''",
    message: "can't be set together with spec.userData",
    fieldPath: ".userDataSecret",
  },
  {
    rule: "!has(self.display) || !self.display || !has(self.vmm) || self.vmm != 'firecracker'",
    message: "needs spec.vmm: qemu, since Firecracker has no screen",
    fieldPath: ".display",
  },
];

const boundedFields = fields.extend({
  entrypoint: entrypoint
    .meta(rules(ENTRYPOINT_SIZE_RULE))
    .optional()
    .describe(fields.shape.entrypoint.description ?? ""),
});

const spec = boundedFields.meta(
  rules(...["fromSnapshot", "vmm", "root"].map((field) => fixed(field, NEW_VM)), ...CONSISTENCY_RULES),
);

/** The spec of VMs that have yet to be made, in which any field may change. */
export const templateSpec = boundedFields.meta(
  rules(...CONSISTENCY_RULES, {
    rule: "!has(self.action) || self.action == 'start'",
    message: "must be start",
    fieldPath: ".action",
  }),
);

const run = z.object({
  name: z.string(),
  uid: z.string().optional().describe("Set once its MicroVM has been observed."),
  hostName: z.string(),
  memoryBytes: z.int(),
  restartKey: z.string(),
  volumes: z.array(z.string()).optional().describe("The Volumes that it holds."),
  settings: z.record(z.string(), z.string()).describe("A digest of each field that takes effect at a start."),
  folders: z
    .array(z.string())
    .optional()
    .describe("The SharedFolders that it has. With any, its memory can't be saved or moved."),
  since: monotonicTime,
  paused: z.boolean().optional().describe("Its guest is saved and has no VMM, so it takes no memory or CPU."),
  end: z
    .object({
      cause: z.enum(["Requested", "Interrupted", "Poweroff", "Failure", "Blocked", "Fenced", "SavedGuestMissing"]),
      message: z.string(),
      at: monotonicTime,
    })
    .optional(),
});

const rollback = z.object({
  snapshot: z.string(),
  key: z.string(),
  number: z.int().describe("How many rollbacks have been asked of the VM."),
  phase: z
    .enum(["Checking", "Restoring", "Resuming", "Done", "Refused"])
    .describe("Nothing is changed before Restoring. From then on it is always finished."),
  message: z.string().optional(),
  volumes: z.array(z.string()).optional().describe("The Volumes that get the Snapshot's, in their order there."),
  ports: publishedPorts,
});

const status = z.object({
  phase: z
    .enum(["Pending", "Running", "Paused", "Stopping", "Stopped", "Migrating", "Terminating", "Error"])
    .optional(),
  id: z.string().optional().describe("Its instance id, which stays the same across runs."),
  mac: z.string().optional(),
  ip: z.string().optional().describe("The guest's address on its own network."),
  architecture: z.string().optional(),
  vmm: vmm.optional(),
  cpus: z.int().optional(),
  memory: z.string().optional(),
  diskBytes: z.int().optional().describe("The size of its root disk."),
  hostName: z.string().optional().describe("Where it runs now."),
  hostIP: z.string().optional(),
  microVM: z.string().optional().describe("The name of the current run."),
  ports: publishedPorts,
  exitCodes,
  sshHostKeys: z.array(z.string()).optional(),
  sshSecret: z.string().optional().describe("The Secret that holds its SSH keys."),
  agent: agentAddress.optional().describe("Where its SSH, console and log streams are served."),
  rootVolume: z.object({ name: z.string(), uid: z.string() }).optional(),
  ownVolumes: z
    .array(z.object({ name: z.string(), copyOf: z.string().describe("The name that the guest knows it by.") }))
    .optional()
    .describe("A fork's copies of its Snapshot's Volumes. They are deleted with it."),
  rollback: rollback.optional().describe("Its latest rollback."),
  reservation: z
    .object({ hostName: z.string(), memoryBytes: z.int() })
    .optional()
    .describe("The memory that is reserved for it while it waits for its Volumes, and between two runs."),
  platform: platform.optional().describe("Pinned at its first start, and again only on a host that can't build it."),
  move: move.optional().describe("Its latest migration between hosts."),
  answered: z
    .object({ request: z.string(), refusal: z.string().optional() })
    .optional()
    .describe("The last request of hearth migrate that was taken up or refused."),
  inherited: z
    .object({
      egress: egress.optional().describe("The source's egress, which applies whenever spec.egress is unset."),
      credentials: z
        .array(z.string())
        .optional()
        .describe("The source's Credentials. The VM still starts if one of them has been deleted."),
      warning: z.string().optional(),
    })
    .optional()
    .describe("Set once a fork's spec has its source's settings."),
  machineID: z.string().optional().describe("What the boot kit writes to /etc/machine-id."),
  keptPorts: z
    .object({ hostName: z.string(), ports })
    .optional()
    .describe("The host ports that it last had. While its spec names them, no other namespace gets them."),
  forked: z.boolean().optional().describe("A run has resumed from its Snapshot, so later runs boot."),
  runs: z.int().optional().describe("How many runs it has begun."),
  failures: z.int().optional().describe("How many runs in a row have failed soon after starting."),
  run: run.optional().describe("The latest run, until it is cleared away."),
  born: monotonicTime.optional().describe("Its creation or its claim, on the manager's boot clock."),
  savedGuest: z.string().optional().describe("While it is paused, the id of its saved memory."),
  claimedAt: z.string().optional().describe("When it was taken from a Pool."),
  pooled: z.boolean().optional().describe("A Pool made it."),
  ...commonStatus,
});

export type VirtualMachineSpec = z.input<typeof spec>;
export type VirtualMachineStatus = z.output<typeof status>;
export type Entrypoint = z.output<typeof entrypoint>;
export type Rollback = z.output<typeof rollback>;
export type Run = z.output<typeof run>;
export type VirtualMachine = Resource<z.output<typeof spec>, VirtualMachineStatus>;

export const schema: Schema = {
  description: "A durable virtual machine: its identity and disks outlast each run.",
  shortNames: ["vm"],
  spec: spec.prefault({}),
  status,
  rules: [
    { rule: "self.metadata.name.size() <= 63", message: "metadata.name is the hostname, so 63 characters at most" },
    fixedOnceInherited("image"),
    fixedOnceInherited("network"),
    noShrinking("disk", "diskBytes"),
    firstBootOnly("userData"),
    firstBootOnly("userDataSecret"),
  ],
  columns: [
    PHASE,
    READY,
    { name: "Image", jsonPath: ".spec.image" },
    { name: "CPUs", jsonPath: ".status.cpus", type: "integer" },
    { name: "Memory", jsonPath: ".status.memory" },
    { name: "Host", jsonPath: ".status.hostName" },
    { name: "Claimed as", jsonPath: `.metadata.labels.${LABELS.name.replaceAll(".", "\\.")}` },
    { name: "Pool", jsonPath: `.metadata.labels.${LABELS.pool.replaceAll(".", "\\.")}`, wide: true },
    { name: "Succeeded", jsonPath: '.status.conditions[?(@.type=="Succeeded")].status', wide: true },
    { name: "Last host", jsonPath: ".status.agent.hostName", wide: true },
    { name: "Snapshot", jsonPath: ".spec.fromSnapshot", wide: true },
    { name: "IP", jsonPath: ".status.ip", wide: true },
    { name: "VMM", jsonPath: ".status.vmm", wide: true },
    { name: "ID", jsonPath: ".status.id", wide: true },
    AGE,
    MESSAGE,
  ],
};
