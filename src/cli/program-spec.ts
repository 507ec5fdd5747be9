// The commands that give a VM its spec: "run" and "set". Each action loads its own code.
import { type Command, Option } from "commander";
import { DEFAULT_VMM, VMMS } from "../vmm/capabilities.ts";
import { addCommandOptions, COMMAND_HINT, EGRESS, timeout } from "./options.ts";
import { machineName, repeated, size, wholeNumber } from "./usage.ts";

function addSpecOptions(command: Command): Command {
  return command
    .option("--max-cpus <count>", "let its CPUs change while it runs, up to this many", wholeNumber)
    .option("--max-memory <size>", "let its memory change while it runs, up to this much", size)
    .option("--ssh-key <file>", "let the keys in a .pub or authorized_keys file log in; may be repeated", repeated)
    .option("--sudo-user <name[:uid]>", "make an ordinary user who may use sudo, and log in as that one")
    .option(
      "-v, --volume <name[:path[:ro]]>",
      "attach a Volume, and with a path format and mount it; may be repeated",
      repeated,
    )
    .option("--mount <folder:path[:ro]>", "share a folder of the host's, or a SharedFolder; may be repeated", repeated)
    .option("--idle <seconds>", "pause it after this long unused; using it resumes it", wholeNumber)
    .option("-p, --publish <[address:]host:guest[/udp]>", "publish a port; may be repeated", repeated);
}

export function addRun(program: Command, guestCommand: string[]): void {
  const run = program
    .command("run <name>")
    .usage("<name> [options] [-- command...]")
    .showHelpAfterError(COMMAND_HINT)
    .description("create a VM, wait until it is Ready, and run a command in it")
    .option("--pool <name>", "take a Ready VM from a Pool, in place of making one")
    .option("--image <image>", "a MachineImage, short name, URL, file or container image (default: starter)")
    .option("--cpus <count>", "virtual CPUs (default: 1)", wholeNumber)
    .option("--memory <size>", "memory, such as 512Mi (default: what the image recommends)", size)
    .option("--disk <size>", "the size of the root disk (default: a little more than the image)", size);
  addSpecOptions(run)
    .option("--scratch <path:size>", "mount a new Volume that is deleted with the VM; may be repeated", repeated)
    .addOption(new Option("--vmm <name>", `the VMM (default: the installation's, or ${DEFAULT_VMM})`).choices(VMMS))
    .option("--user-data <file>", "a script or cloud-init data for the first boot")
    .option("--entrypoint", "run the container image's entrypoint at each boot, with any --env")
    .option("--wait", "wait for the user data and the entrypoint to end, and fail with their status")
    .option("--copy-in <local:guest>", "copy a file or folder in before the command; may be repeated", repeated)
    .option("--copy-out <guest:local>", "copy one out after it, even if it fails; may be repeated", repeated)
    .option("--display", "add a screen, for hearth vnc")
    .option("--host <name>", "the host to pin it to; a drain stops a pinned VM")
    .option("--network <name>", "a Network to join (default: a private one)")
    .addOption(
      new Option("--egress <reach>", "what it may connect to (default: its Network's, or internet)").choices(EGRESS),
    )
    .option(
      "--allow <host[:port]>",
      "let it reach a name, *.name, address or range too; without --egress, only these; may be repeated",
      repeated,
    )
    .option("--ttl <seconds>", "delete it after this long", wholeNumber)
    .option("--rm", "delete it when the command or shell ends, even if hearth run is killed");
  addCommandOptions(run)
    .addOption(timeout())
    .action(async (name, _options, command) =>
      (await import("./commands/run.ts")).runCommand(name, command.optsWithGlobals(), guestCommand),
    );
}

export function addSet(program: Command): void {
  const set = program
    .command("set")
    .addArgument(machineName())
    .description("edit a VM, live where it can, and say what waits for a restart")
    .option("--cpus <count>", "virtual CPUs", wholeNumber)
    .option("--memory <size>", "memory, such as 2Gi", size)
    .option("--disk <size>", "grow the root disk, and its filesystem, to this size", size);
  addSpecOptions(set)
    .addOption(new Option("--egress <reach>", "what it may connect to").choices(EGRESS))
    .option("--allow <host[:port]>", "let it reach a name, *.name, address or range too; may be repeated", repeated)
    .option("--unpublish <[host:]guest[/udp]>", "close a published port; may be repeated", repeated)
    .option("--detach <name>", "unmount and detach a Volume; may be repeated", repeated)
    .option("--unmount <path>", "remove the mount at this path in the guest; may be repeated", repeated)
    .option("--disallow <host[:port]>", "take an entry off its allow-list; may be repeated", repeated)
    .option("--remove-keys", "remove all the keys that it has been given, before any --ssh-key is added")
    .addOption(timeout())
    .action(async (name, _options, command) =>
      (await import("./commands/set.ts")).setCommand(name, command.optsWithGlobals()),
    );
}
