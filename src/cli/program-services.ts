// The commands that run hearth on a control plane that it did not start. Each action loads its own code.

import { type Command, Option } from "commander";
import { VMMS } from "../vmm/capabilities.ts";
import { lifetime, printing } from "./options.ts";
import { wholeNumber } from "./usage.ts";

const external = (): Promise<typeof import("./commands/external.ts")> => import("./commands/external.ts");
const services = (): Promise<typeof import("./commands/services.ts")> => import("./commands/services.ts");

const supervised = (): Option => new Option("--supervised").hideHelp();

export function addServices(program: Command): void {
  program
    .command("install")
    .description("apply hearth's kinds, roles and admission policies with --kubeconfig, and on kcp its export")
    .addOption(printing())
    .option("--kcp", "with --print, print what a kcp workspace needs")
    .addOption(new Option("--default-vmm <name>", "the VMM of new VMs that name none").choices(VMMS))
    .action(async (_options, command) => (await external()).installCommand(command.optsWithGlobals()));
  program
    .command("bind <workspace>")
    .description("let the kcp workspace of --kubeconfig use the hearth that is installed in another")
    .addOption(printing())
    .action(async (path, _options, command) => (await external()).bindCommand(path, command.optsWithGlobals()));
  program
    .command("manager")
    .description("run a manager until stopped, with --kubeconfig or a pod's service account; one of them leads")
    .option("--health-port <port>", "serve /healthz, /readyz and /metrics on this port", wholeNumber)
    .option("--health-address <address>", "the address of that port", "127.0.0.1")
    .addOption(supervised())
    .action(async (_options, command) => (await services()).managerCommand(command.optsWithGlobals()))
    .command("kubeconfig")
    .description("print a credential that has only a manager's rights")
    .addOption(lifetime(365 * 86_400, "365d"))
    .action(async (_options, command) => (await external()).managerKubeconfigCommand(command.optsWithGlobals()));
  program
    .command("agent")
    .description("run this machine's agent until stopped, with --kubeconfig or a pod's service account")
    .option("--name <name>", "the Host's name, fixed at the first start (default: local)")
    .option("--listen <address>", "the address at which other hosts and users reach this machine; it is remembered")
    .addOption(supervised())
    .action(async (_options, command) => (await services()).agentCommand(command.optsWithGlobals()));
}
