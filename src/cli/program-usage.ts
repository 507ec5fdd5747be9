// The commands that show what is in use, and what may be. Each action loads its own code.
import type { Command } from "commander";
import { timeout } from "./options.ts";

const allowance = (): Promise<typeof import("./commands/allowance.ts")> => import("./commands/allowance.ts");

export function addUsage(program: Command): void {
  program
    .command("top")
    .description("show the CPU, memory, disk and network use of running VMs")
    .option("-A, --all-namespaces", "show the VMs of every namespace")
    .action(async (_options, command) => (await import("./commands/top.ts")).topCommand(command.optsWithGlobals()));
  program
    .command("quota")
    .description("show what the namespace uses, beside its quota")
    .action(async (_options, command) => (await allowance()).quotaCommand(command.optsWithGlobals()));
  program
    .command("network")
    .description("find Networks")
    .command("list")
    .description("list the Networks that the namespace may join")
    .addOption(timeout(30))
    .action(async (_options, command) => (await allowance()).listNetworksCommand(command.optsWithGlobals()));
}
