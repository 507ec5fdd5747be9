// The commands for backups. Each action loads its own code.
import { type Command, Option } from "commander";
import { timeout } from "./options.ts";
import { duration, wholeNumber } from "./usage.ts";

const backups = (): Promise<typeof import("./commands/backup.ts")> => import("./commands/backup.ts");

function withRepository(command: Command): Command {
  return command
    .option("--repo <location>", "a restic repository: a folder, or s3:URL/BUCKET")
    .option("--password-file <file>", "the file with its password (default: RESTIC_PASSWORD)");
}

export function addBackups(program: Command): void {
  withRepository(program.command("backup [file]"))
    .description("save the objects, keys and every host's disks, to a file or a repository")
    .option("--no-disks", "save only the objects and keys")
    .option("--keep <count>", "delete all but this many backups from the repository", wholeNumber)
    .option("--every <duration>", "have the manager do this from now on, such as every 24h", duration)
    .option("--quiet", "show no progress")
    .addOption(new Option("--in-pod", "sign in with the pod's service account").hideHelp())
    .action(async (file, _options, command) => (await backups()).backupCommand(file, command.optsWithGlobals()));
  withRepository(program.command("backups"))
    .description("list the backups in a repository")
    .action(async (_options, command) => (await backups()).listBackupsCommand(command.optsWithGlobals()));
  withRepository(program.command("restore [file]"))
    .description("bring back the objects and this host's missing disks, or make VMs again; guests keep running")
    .option("--id <id>", "which of the repository's backups (default: this installation's newest complete one)")
    .option("--host <name>", "the host that this machine is to be, or with --vm and --all-vms, that gets the VMs")
    .addOption(
      new Option("--listen <address>", "this machine's address, for other hosts and users").conflicts(["vm", "allVms"]),
    )
    .addOption(
      new Option("--server <url>", "for a joined host, where the API server is now").conflicts(["vm", "allVms"]),
    )
    .option("--vm <name>", "make only this VM again, and replace nothing")
    .option("--as <name>", "that VM's new name")
    .addOption(new Option("--all-vms", "make every VM and Volume again that does not exist").conflicts("vm"))
    .addOption(timeout(86_400))
    .action(async (file, _options, command) =>
      (await import("./commands/restore.ts")).restoreCommand(file, command.optsWithGlobals()),
    );
}
