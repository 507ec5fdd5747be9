import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, READY, type Schema } from "./definition.ts";
import {
  absolutePath,
  commonStatus,
  fixed,
  ipv4Range,
  objectName,
  portNumber,
  restartKey,
  restartPolicy,
  rules,
  sha256,
  size,
} from "./fields.ts";
import { egress } from "./guest.ts";

/** Linux's own limit on one argument or variable. */
const word = z.string().max(131_071);
const unitName = z
  .string()
  .max(200)
  .regex(/^[A-Za-z0-9_][A-Za-z0-9_.@:-]*$/);
const httpURL = z
  .string()
  .max(4096)
  .regex(/^https?:\/\/.+$/);
const secretEntry = {
  secret: objectName.describe("A Secret in this namespace."),
  key: z.string().max(253).describe("The entry in it."),
};

const readiness = z
  .object({
    exec: z.array(word).min(1).max(256).optional().describe("A command that exits 0."),
    tcp: z
      .object({ port: portNumber, host: z.string().max(253).default("127.0.0.1") })
      .optional()
      .describe("A port that accepts a connection."),
    http: z.object({ url: httpURL }).optional().describe("A URL that answers with a status below 400."),
    unixSocket: absolutePath.optional().describe("A socket that accepts a connection."),
    periodSeconds: z.int().min(1).max(3600).default(5).describe("Between checks, while they pass."),
    timeoutSeconds: z.int().min(1).max(60).default(2).describe("How long one check may take."),
  })
  .meta(
    rules({
      rule: "[has(self.exec), has(self.tcp), has(self.http), has(self.unixSocket)].exists_one(set, set)",
      message: "needs exactly one of exec, tcp, http and unixSocket",
    }),
  );

export const MOST_BALANCED_PORTS = 16;
export const MOST_TARGETS = 64;

const balancedPort = z.object({
  address: ipv4Range.describe("The host address to listen on."),
  host: portNumber,
  protocol: z.enum(["TCP", "UDP"]),
  targets: z
    .array(z.object({ address: ipv4Range, port: portNumber }))
    .max(MOST_TARGETS)
    .describe("Where connections go, in turn. These change without a restart."),
});
export type BalancedPort = z.output<typeof balancedPort>;

const sandbox = z.object({
  disk: objectName.describe("A folder Disk. The processes that name it share its user, data and network namespace."),
  network: z.object({
    name: objectName,
    uid: z.string().max(64),
    address: ipv4Range.describe("With the prefix's length."),
    mtu: z.int(),
    egress,
    pods: ipv4Range.describe("The range that it routes between its Network and its tunnel."),
  }),
  publish: z
    .object({ address: ipv4Range, port: portNumber })
    .optional()
    .describe(
      "This process provides the sandbox's outbound network, and publishes this port on the host: TCP for the API, UDP for the tunnel.",
    ),
  balance: z
    .array(balancedPort)
    .max(MOST_BALANCED_PORTS)
    .optional()
    .describe("In place of exec: the process is a load balancer for these ports of the host."),
});

const spec = z
  .object({
    exec: z.string().max(4095).optional().describe("The program: an absolute path, or a name on the host's PATH."),
    relay: z
      .array(balancedPort)
      .max(MOST_BALANCED_PORTS)
      .optional()
      .describe("In place of exec: the process passes these ports of the host on to other hosts."),
    asset: z.object({ url: httpURL, sha256 }).optional().describe("A program to download, in place of exec."),
    args: z.array(word).max(4096).optional().describe("Passed byte for byte. No shell reads them."),
    env: z
      .array(
        z.object({
          name: z
            .string()
            .max(1024)
            .regex(/^[^=]+$/),
          value: word.default(""),
        }),
      )
      .max(4096)
      .optional()
      .describe("Passed byte for byte. These win over envFiles."),
    envFiles: z.array(absolutePath).max(64).optional().describe("Files of NAME=value lines, read at each start."),
    files: z
      .array(
        z.object({
          name: z
            .string()
            .max(255)
            .regex(/^[A-Za-z0-9_][A-Za-z0-9_.-]*$/),
          ...secretEntry,
          mode: z.int().min(0).max(0o777).default(0o400).describe("Its permissions. 256 is 0400."),
        }),
      )
      .max(64)
      .optional()
      .describe("Secret entries to write into the private folder that $HEARTH_FILES names."),
    workDir: absolutePath.optional().describe("By default a private folder that goes with the object."),
    user: z.string().max(64).optional().describe("A name, a uid, or uid:gid. By default the agent's own."),
    description: z.string().max(1024).optional().describe("What systemctl status shows."),
    unit: unitName.optional().describe("The unit's name. Unless it is a mirror, it needs the Host's unitPrefix."),
    slice: z
      .string()
      .max(48)
      .regex(/^[A-Za-z0-9_][A-Za-z0-9_.-]*$/)
      .optional()
      .describe("A group to run it in."),
    privateHostname: z
      .string()
      .max(64)
      .regex(/^[A-Za-z0-9][A-Za-z0-9.-]*$/)
      .optional()
      .describe("A hostname that only it sees."),
    sandbox: sandbox.optional().describe("Confines it as a part of a tenant control plane. Needs root."),
    placement: z
      .enum(["managed", "mirror"])
      .default("managed")
      .describe("A mirror only reports on a unit that something else owns."),
    restartPolicy: restartPolicy.default("Never").describe("When it is started again after it ends."),
    restartKey: restartKey.describe("Change it to restart a running process with the current spec."),
    stop: z
      .object({
        signal: z
          .enum(["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGKILL"])
          .default("SIGTERM")
          .describe("Sent to the main process."),
        graceSeconds: z.int().min(0).max(86_400).default(30).describe("SIGKILL follows after this long."),
      })
      .prefault({})
      .describe("How it is stopped."),
    limits: z
      .object({
        memoryMax: size("1Mi", "64Ti").default("2Gi").describe("It is killed if it needs more."),
        cpuWeight: z.int().min(1).max(10_000).optional().describe("Its share under contention. 100 is ordinary."),
        cpuQuotaPercent: z.int().min(1).max(100_000).optional().describe("100 is one core."),
        tasksMax: z.int().min(1).max(4_194_304).optional().describe("The most processes and threads."),
      })
      .prefault({})
      .describe("What it and its children may use, where the host can enforce that."),
    output: z
      .object({
        stdout: absolutePath.optional().describe("By default a log that goes with the object."),
        stderr: absolutePath.optional().describe("By default the same file as stdout."),
        capBytes: z
          .int()
          .min(1024)
          .max(2 ** 40)
          .default(8_388_608)
          .describe("Older output is dropped."),
      })
      .prefault({})
      .describe("Where its output goes."),
    readiness: readiness.optional().describe("What makes it Ready. By default, that it runs."),
    after: z.array(unitName).max(64).optional().describe("systemd only: units to start after."),
    wants: z.array(unitName).max(64).optional().describe("systemd only: units to start with it."),
    fdStore: z.int().min(0).max(4096).optional().describe("systemd only: descriptors kept across its restarts."),
  })
  .meta(
    rules(
      { rule: "!(has(self.exec) && has(self.asset))", message: "takes exec or asset, not both" },
      {
        rule: "!has(self.relay) || !(has(self.exec) || has(self.asset) || has(self.sandbox) || has(self.user) || has(self.workDir))",
        message: "relay takes no exec, asset, sandbox, user or workDir",
      },
      { rule: "self.placement != 'mirror' || has(self.unit)", message: "a mirror needs it", fieldPath: ".unit" },
      {
        rule: "!has(self.sandbox) || !(has(self.user) || has(self.workDir) || has(self.asset))",
        message: "sandbox takes no user, workDir or asset",
      },
      fixed("unit", "create a new HostProcess instead"),
      fixed("placement", "create a new HostProcess instead"),
    ),
  );

const runtime = z.object({
  backend: z.enum(["builtin", "systemd"]),
  unit: z.string(),
  invocationID: z.string(),
  pid: z.int(),
  startTicks: z.int(),
  hostBootID: z.string(),
});

const lostReason = z.enum(["HostRebooted", "HostShutdown", "OOMKilled", "UnitFailed", "UnitGone", "IdentityMismatch"]);

const status = z.object({
  phase: z.enum(["Pending", "Starting", "Running", "Stopping", "Stopped", "Failed", "Lost"]).optional(),
  lostReason: lostReason.optional(),
  exitCode: z.int().optional().describe("128 plus the signal's number if a signal ended it."),
  restartKey: z.string().optional().describe("The restartKey that the process was started with."),
  restarts: z.int().optional().describe("How often its restart policy has started it again."),
  runtime: runtime.optional(),
  ...commonStatus,
});

export type Sandbox = z.output<typeof sandbox>;
export type Readiness = z.output<typeof readiness>;
export type ProcessLostReason = z.output<typeof lostReason>;
export type HostProcessInput = z.input<typeof spec>;
export type HostProcessStatus = z.output<typeof status>;
export type HostProcess = Resource<z.output<typeof spec>, HostProcessStatus>;

export const schema: Schema = {
  description: "One supervised process. Its namespace, host-<name>, picks the host.",
  shortNames: ["hp"],
  spec,
  status,
  columns: [
    PHASE,
    READY,
    { name: "PID", jsonPath: ".status.runtime.pid", type: "integer" },
    { name: "Restarts", jsonPath: ".status.restarts", type: "integer" },
    { name: "Unit", jsonPath: ".status.runtime.unit", wide: true },
    AGE,
    MESSAGE,
  ],
};
