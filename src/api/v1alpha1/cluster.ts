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

const workers = z
  .object({
    min: count.default(0).describe("The fewest workers."),
    max: count.default(10).describe("A hard limit."),
    spare: count.default(0).describe("How many idle workers to keep."),
    ...workerSize,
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
    version: kubernetesVersion.default(KUBERNETES_MINOR).describe("Upgrading hearth does not change it."),
    workers: workers.prefault({}).describe("A change of size applies to new workers."),
    network: objectName.optional().describe("A Network with a cidr. By default it gets one of its own."),
    egress: egress.optional().describe("What its own Network may connect to. By default internet."),
    dns: z.boolean().optional().describe("Runs CoreDNS on each worker. By default, unless egress is none."),
    dnsImage: z
      .string()
      .max(512)
      .regex(/^[A-Za-z0-9][A-Za-z0-9._:/@-]*$/)
      .optional()
      .describe("By default Kubernetes' own build of CoreDNS."),
    providers: nameSet(64).optional().describe('The only Providers to rent from. "local" is this installation.'),
    denyProviders: nameSet(64).optional().describe("Providers never to rent from."),
    maxPricePerHour: price.optional().describe("For one worker."),
    controlPlane: z
      .object({ hostName: objectName.optional().describe("By default the host that has the fewest control planes.") })
      .prefault({})
      .describe("Where its control plane runs."),
  })
  .meta(
    rules(...["version", "network", "egress", "dns"].map((field) => fixed(field, NEW_CLUSTER)), {
      rule: "!has(self.network) || !has(self.egress)",
      message: "can't be set with spec.network, whose own egress applies",
      fieldPath: ".egress",
    }),
  );

const site = z.object({
  hostName: z.string(),
  address: z.string().describe("The host's address when it was chosen."),
  port: z.int(),
  network: z.string(),
  cidr: z.string().describe("The Network's range."),
  mtu: z.int(),
  pods: z.string().describe("The pods' range."),
  dns: z.boolean(),
  vault: z.enum(["Secrets", "Vault"]),
});

const status = z.object({
  phase: z.enum(["Pending", "Starting", "Running", "Terminating"]).optional(),
  endpoint: z.string().optional().describe("The tenant's API server. It is stable for the cluster's life."),
  secret: z.string().optional().describe("The Secret that holds its certificate authority."),
  site: site
    .optional()
    .describe("The host, port and Network that were chosen for its control plane. They never change."),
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

export type Site = z.output<typeof site>;
export type ClusterSpec = z.input<typeof spec>;
export type ClusterStatus = z.output<typeof status>;
export type Cluster = Resource<z.output<typeof spec>, ClusterStatus>;

const SAME_HOST = "self.spec.?controlPlane.?hostName.orValue(oldSelf.status.site.hostName)";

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
      rule: `!has(oldSelf.status) || !has(oldSelf.status.site) || ${SAME_HOST} == oldSelf.status.site.hostName`,
      message: `can't be changed once the control plane is placed; ${NEW_CLUSTER}`,
      fieldPath: ".spec.controlPlane.hostName",
    },
  ],
  columns: [
    PHASE,
    READY,
    { name: "Version", jsonPath: ".spec.version" },
    { name: "Workers", jsonPath: ".status.workers", type: "integer" },
    { name: "Joined", jsonPath: ".status.readyWorkers", type: "integer" },
    { name: "Endpoint", jsonPath: ".status.endpoint" },
    { name: "Host", jsonPath: ".status.site.hostName", wide: true },
    AGE,
    MESSAGE,
  ],
};
