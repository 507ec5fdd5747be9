// The commands for shell completion. Each action loads its own code.

import { Argument, type Command } from "commander";
import { SHELLS, type Shell } from "../completion/shells.ts";

export function withCompletion(program: Command): Command {
  program
    .commandsGroup("Your shell:")
    .command("completion")
    .addArgument(new Argument("<shell>").choices(SHELLS))
    .description("print a script that completes commands, options and the names of live objects")
    .action(async (shell: Shell) => {
      process.stdout.write((await import("../completion/scripts.ts")).SCRIPTS[shell]);
    });
  program
    .command("__complete <line>", { hidden: true })
    .action(async (line: string) => (await import("../completion/answer.ts")).answerCommand(program, line));
  return program;
}
