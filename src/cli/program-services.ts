// The commands that run hearth on a control plane that it did not start. Each action loads its own code.
import type { Command } from "commander";

export function addServices(program: Command): void {
  program.command("manager", { hidden: true }).action(async () => (await import("./services.ts")).manager());
  program.command("agent", { hidden: true }).action(async () => (await import("./services.ts")).agent());
}
