// What several commands' definitions share.
import { type Command, Option } from "commander";
import { duration, variable, wholeNumber } from "./usage.ts";

export const COMMAND_HINT = "(put -- before a command for the guest, or add --help for usage)";

export const EGRESS = ["internet", "none", "all"];

/** These act on HEARTH_HOME, so a kubeconfig would mislead: `down --purge` must never seem to aim elsewhere. */
export function local(program: Command, name: string): Command {
  return program.command(name).hook("preAction", (command) => {
    if (command.optsWithGlobals().kubeconfig)
      command.error(`error: this command works on HEARTH_HOME, and takes no --kubeconfig`);
  });
}

export function timeout(seconds = 600): Option {
  return new Option("--timeout <seconds>", "how long to wait").argParser(wholeNumber).default(seconds);
}

export function lifetime(seconds: number, shown: string): Option {
  return new Option("--ttl <duration>", "how long it is good for").argParser(duration).default(seconds, shown);
}

export function printing(): Option {
  return new Option("--print", "print the objects as YAML, and apply nothing");
}

/** The options of a command that runs in a guest. */
export function addCommandOptions(command: Command): Command {
  return command
    .option("-u, --user <user>", "run the command as this USER or USER:GROUP (default: the VM's user, or root)")
    .option("-e, --env <NAME=value>", "set a variable, or with NAME alone pass yours on; may be repeated", variable)
    .option("-w, --workdir <folder>", "the folder to run it in (default: the user's home)")
    .option("-t, --tty", "give the command a terminal");
}
