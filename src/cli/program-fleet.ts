// The commands for hosts, users and clusters. Each action loads its own code.

import { type Command, Option } from "commander";
import { KUBERNETES_MINORS } from "../api/tenancy.ts";
import { EGRESS, lifetime, local, printing, timeout } from "./options.ts";
import { count, price, repeated, size, wholeNumber } from "./usage.ts";

const clusters = (): Promise<typeof import("./commands/clusters.ts")> => import("./commands/clusters.ts");
const fleet = (): Promise<typeof import("./commands/hosts.ts")> => import("./commands/hosts.ts");
const maintenance = (): Promise<typeof import("./commands/maintenance.ts")> => import("./commands/maintenance.ts");
const recovery = (): Promise<typeof import("./commands/recovery.ts")> => import("./commands/recovery.ts");

export function addFleet(program: Command): void {
  const user = program.command("user").description("let people in, and shut them out");
  local(user, "kubeconfig <name>")
    .description("print a credential that has the hearth-user role in one namespace")
    .addOption(lifetime(30 * 86_400, "30d"))
    .action(async (name, _options, command) => (await fleet()).userCommand(name, command.optsWithGlobals()));
  user
    .command("list")
    .description("list the users of every namespace, or of the one that -n names")
    .action(async (_options, command) =>
      (await import("./commands/users.ts")).listUsersCommand(command.optsWithGlobals()),
    );
  user
    .command("revoke <name>")
    .description("end a user's kubeconfigs and open sessions, for good")
    .action(async (name, _options, command) =>
      (await import("./commands/users.ts")).revokeUserCommand(name, command.optsWithGlobals()),
    );
  const host = program.command("host").description("add and maintain hosts");
  host
    .command("token")
    .description("print a token with which other machines can join")
    .addOption(lifetime(900, "15m"))
    .action(async (_options, command) => (await fleet()).tokenCommand(command.optsWithGlobals()));
  local(host, "join <token>")
    .description('make this machine a Host of the token\'s installation; "-" reads the token from stdin')
    .requiredOption("--name <name>", "the Host's name")
    .requiredOption("--listen <address>", "the address at which other hosts and users reach this machine")
    .option("--at-boot", "also start it whenever this machine boots; needs systemd")
    .action(async (token, options) => (await fleet()).joinCommand(token, options));
  host
    .command("add <name>")
    .description("on an existing cluster or kcp, make the Host and rights of an agent that brings its own credential")
    .addOption(printing())
    .action(async (name, _options, command) =>
      (await import("./commands/external.ts")).addHostCommand(name, command.optsWithGlobals()),
    );
  host
    .command("drain <name>")
    .description("keep new guests off a host, move or stop those on it, and move its control planes")
    .addOption(timeout(86_400))
    .action(async (name, _options, command) => (await maintenance()).drainCommand(name, command.optsWithGlobals()));
  host
    .command("uncordon <name>")
    .description("end a drain or a fence")
    .action(async (name, _options, command) => (await maintenance()).uncordonCommand(name, command.optsWithGlobals()));
  host
    .command("fence <name>")
    .description("cut a silent host off from shared storage, so that its VMs there start elsewhere")
    .option(
      "--powered-off",
      "state that the machine is off, in place of cutting it off; a wrong word can corrupt disks",
    )
    .addOption(timeout())
    .action(async (name, _options, command) => (await maintenance()).fenceCommand(name, command.optsWithGlobals()));
  host
    .command("settle <name>")
    .description("let a host start and collect things again after a restore")
    .option("--stop-unclaimed [units...]", "also stop the guests and processes that have no object, or these of them")
    .option("--allow-deletion", "go ahead although restored VMs have ttlSeconds or deleteOnStop")
    .action(async (name, _options, command) => (await recovery()).settleCommand(name, command.optsWithGlobals()));
}

export function addClusters(program: Command): void {
  const cluster = program.command("cluster").description("make and reach tenant Kubernetes clusters");
  cluster
    .command("create <name>")
    .description("create a Cluster, and wait until its API server is Ready")
    .option("--kubernetes <version>", `${KUBERNETES_MINORS.join(" or ")} (default: the newest)`)
    .option("--min <count>", "the fewest workers (default: 0)", count)
    .option("--max <count>", "the most workers (default: 10)", count)
    .option("--spare <count>", "idle workers to keep (default: 0)", count)
    .option("--cpus <count>", "each worker's virtual CPUs (default: 1)", wholeNumber)
    .option("--memory <size>", "each worker's memory (default: 512Mi)", size)
    .option("--disk <size>", "each worker's disk (default: 4Gi)", size)
    .option("--idle-seconds <seconds>", "how long an idle worker stays (default: 120)", count)
    .option("--provider <name>", "rent only from this one; may be repeated (default: the cheapest of all)", repeated)
    .option("--max-price <price>", "the most to pay for a worker each hour", price)
    .option("--host <name>", "keep its control plane on this host, also during a drain")
    .option("--network <name>", "a Network to be on (default: one of its own)")
    .addOption(
      new Option("--egress <reach>", "what it may connect to (default: internet)").choices(EGRESS).conflicts("network"),
    )
    .addOption(timeout())
    .action(async (name, _options, command) => (await clusters()).createCommand(name, command.optsWithGlobals()));
  cluster
    .command("kubeconfig <name>")
    .description("print a credential for a Cluster's administrator")
    .addOption(lifetime(30 * 86_400, "30d"))
    .action(async (name, _options, command) => (await clusters()).kubeconfigCommand(name, command.optsWithGlobals()));
  cluster
    .command("revoke <name>")
    .description("make every kubeconfig of a Cluster so far useless")
    .addOption(timeout())
    .action(async (name, _options, command) => (await clusters()).revokeCommand(name, command.optsWithGlobals()));
  cluster
    .command("upgrade <name>")
    .description("take a Cluster to the next minor version of Kubernetes, and wait for its workers")
    .addOption(timeout(86_400))
    .action(async (name, _options, command) => (await clusters()).upgradeCommand(name, command.optsWithGlobals()));
  local(program.command("provider").description("rent workers to other installations"), "invite <buyer>")
    .description("print the Provider and credential for a buyer to apply")
    .requiredOption("--name <name>", "what the buyer will call this installation")
    .addOption(lifetime(365 * 86_400, "365d"))
    .action(async (buyer, options) => (await fleet()).inviteCommand(buyer, options));
}
