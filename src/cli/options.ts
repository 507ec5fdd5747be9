// What several commands' definitions share.
import { type Command, Option } from "commander";
import { duration, wholeNumber } from "./usage.ts";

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
