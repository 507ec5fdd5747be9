import * as z from "zod";
import type { Resource } from "../meta.ts";
import { KUBERNETES_MINOR } from "../tenancy.ts";
import { AGE, MESSAGE, PHASE, READY, type Schema } from "./definition.ts";
import {
  commonStatus,
  fixed,
  kubernetesVersion,
  monotonicTime,
  nameSet,
  objectName,
  price,
  rules,
  size,
} from "./fields.ts";
import { egress } from "./guest.ts";

const NEW_CLUSTER = "create a new Cluster instead";
const count = z.int().min(0).max(250);
const seconds = z.int().min(1).max(31_536_000);

export const workerSize = {
  cpus: z.int().min(1).max(255).default(1).describe("A worker's virtual CPUs."),
  memory: size("384Mi", "4Ti").default("512Mi").describe("A worker's memory."),
  disk: size("1Gi", "16Ti").default("4Gi").describe("The size of a worker's root disk."),
};

export const volumeReach = z
  .object({ hostName: objectName.optional().describe("The host that has them. By default any.") })
  .describe(
    "The worker must be able to attach its Cluster's Volumes, so it is rented from the Cluster's own installation.",
  );

const workers = z
  .object({
    min: count.default(0).describe("The fewest workers."),
    max: count.default(10).describe("A hard limit."),
    spare: count.default(0).describe("How many idle workers to keep."),
    ...workerSize,
    warm: z
      .boolean()
      .optional()
      .describe(
        "Forks workers from a Snapshot, which counts as storage. By default it does, unless a quota limits that.",
      ),
    idleSeconds: z.int().min(0).max(31_536_000).default(120).describe("How long an idle worker stays."),
    joinSeconds: seconds.default(600).describe("How long a booted worker may take to become Ready."),
    notReadySeconds: seconds.default(300).describe("How long a worker may be NotReady before it is replaced."),
  })
  .meta(
    rules({
      rule: "!has(self.min) || !has(self.max) || self.min <= self.max",
      message: "can't be above max",
      fieldPath: ".min",
    }),
  );

const spec = z
  .object({
    version: kubernetesVersion
      .default(KUBERNETES_MINOR)
      .describe("Raise it by one minor version to upgrade. Upgrading hearth does not change it."),
    workers: workers.prefault({}).describe("A change of size applies to new workers."),
    network: objectName.optional().describe("A Network with a cidr. By default it gets one of its own."),
    egress: egress.optional().describe("What its own Network may connect to. By default internet."),
    dns: z.boolean().optional().describe("Runs CoreDNS on each worker. By default it does."),
    dnsImage: z
      .string()
      .max(512)
      .regex(/^[A-Za-z0-9][A-Za-z0-9._:/@-]*$/)
      .optional()
      .describe("By default the CoreDNS that every worker has."),
    enforcesNetworkPolicy: z
      .boolean()
      .optional()
      .describe("You run your own enforcer, so NetworkPolicies are accepted. By default they are refused."),
    providers: nameSet(64).optional().describe('The only Providers to rent from. "local" is this installation.'),
    denyProviders: nameSet(64).optional().describe("Providers never to rent from."),
    maxPricePerHour: price.optional().describe("For one worker."),
    controlPlane: z
      .object({
        hostName: objectName
          .optional()
          .describe("By default the host that has the fewest control planes. Changing it moves the control plane."),
      })
      .prefault({})
      .describe("Where its control plane runs."),
  })
  .meta(
    rules(...["network", "egress", "dns"].map((field) => fixed(field, NEW_CLUSTER)), {
      rule: "!has(self.network) || !has(self.egress)",
      message: "can't be set with spec.network, whose own egress applies",
      fieldPath: ".egress",
    }),
  );

const place = z.object({
  hostName: z.string(),
  address: z.string().describe("The host's address when it was chosen."),
  port: z.int(),
});

const formerPlace = place.extend({
  balancers: z.array(z.string()).describe("The load balancers that it had there."),
});

const move = z.object({
  id: z.string(),
  phase: z
    .enum(["Preparing", "Copying", "Starting"])
    .describe("Its API server is down from Copying on. Until Starting, a move can be given up."),
  from: formerPlace,
  to: place,
  since: monotonicTime,
});

const site = place.extend({
  network: z.string(),
  cidr: z.string().describe("The Network's range."),
  mtu: z.int(),
  pods: z.string().describe("The pods' range."),
  dns: z.boolean(),
  vault: z.enum(["Secrets", "Vault"]),
});

const status = z.object({
  phase: z.enum(["Pending", "Starting", "Running", "Terminating"]).optional(),
  endpoint: z.string().optional().describe("The tenant's API server. It changes only if the control plane moves."),
  secret: z.string().optional().describe("The Secret that holds its certificate authority."),
  site: site.optional().describe("The host, port and Network that were chosen for its control plane."),
  move: move.optional().describe("The move of its control plane that is under way."),
  unmoved: z
    .object({ message: z.string(), failedAt: monotonicTime.optional() })
    .optional()
    .describe("Why its control plane stays on a host that it should leave."),
  formerPlaces: z.array(formerPlace).optional().describe("Where its control plane has been. Those hosts relay to it."),
  version: kubernetesVersion.optional().describe("The version that its control plane runs."),
  upgrade: z
    .object({
      to: z.string(),
      phase: z.enum(["Preparing", "Restarting", "Failed"]),
      since: monotonicTime.optional(),
      message: z.string().optional(),
    })
    .optional()
    .describe("The upgrade of its control plane that is under way, or has failed."),
  lastOldNode: z.int().optional().describe("Workers up to this number are from before the last upgrade or move."),
  oldWorkers: z.int().optional().describe("How many of those are left, if any."),
  kubeconfigs: z
    .object({
      revocations: z.int().describe("How often its kubeconfigs have been revoked."),
      request: z.string().optional().describe("The last request for that."),
      inForce: z.int().optional().describe("How many of those revocations its API server enforces."),
    })
    .optional(),
  ip: z.string().optional().describe("Its control plane's address on its Network."),
  certificates: z.object({ serial: z.int(), issuedAt: z.string() }).optional(),
  workers: z.int().optional().describe("How many workers it has, including those being launched."),
  readyWorkers: z.int().optional(),
  lastNode: z.int().optional().describe("The highest node number so far. None is used twice."),
  idle: z.record(z.string(), monotonicTime).optional().describe("When each idle worker became idle."),
  draining: z.array(z.string()).optional().describe("The workers that are being drained."),
  strangers: z.array(z.string()).optional().describe("Nodes that are named like its workers, but are not its workers."),
  failures: z
    .object({ count: z.int(), lastNode: z.int(), at: monotonicTime, message: z.string() })
    .optional()
    .describe("The launches that have failed in a row."),
  passedOver: z.record(z.string(), monotonicTime).optional().describe("When each provider last failed."),
  ...commonStatus,
});

export type Place = z.output<typeof place>;
export type PlaneMove = z.output<typeof move>;
export type Site = z.output<typeof site>;
export type ClusterSpec = z.input<typeof spec>;
export type ClusterStatus = z.output<typeof status>;
export type Cluster = Resource<z.output<typeof spec>, ClusterStatus>;

const minorOf = (version: string): string => `int(${version}.split('.')[1])`;

export const schema: Schema = {
  description: "A tenant Kubernetes cluster, whose workers are rented when pods need them.",
  spec: spec.prefault({}),
  status,
  rules: [
    {
      rule: "self.metadata.name.size() <= 36 && !self.metadata.name.contains('.')",
      message: "metadata.name begins its workers' hostnames, so it needs at most 36 characters, and no dots",
    },
    {
      rule: `self.spec.version == oldSelf.spec.version || !oldSelf.?status.?site.hasValue() || (has(oldSelf.status.version) && ${minorOf("self.spec.version")} - ${minorOf("oldSelf.status.version")} in [0, 1])`,
      message: "can only be the version that runs, or the next minor one",
      fieldPath: ".spec.version",
    },
  ],
  columns: [
    PHASE,
    READY,
    { name: "Version", jsonPath: ".status.version" },
    { name: "Workers", jsonPath: ".status.workers", type: "integer" },
    { name: "Joined", jsonPath: ".status.readyWorkers", type: "integer" },
    { name: "Endpoint", jsonPath: ".status.endpoint" },
    { name: "Host", jsonPath: ".status.site.hostName", wide: true },
    AGE,
    MESSAGE,
  ],
};
