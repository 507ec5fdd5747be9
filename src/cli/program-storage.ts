// The commands for Volumes and shared folders. Each action loads its own code.
import type { Command } from "commander";
import { timeout } from "./options.ts";
import { repeated, size } from "./usage.ts";

const storage = (): Promise<typeof import("./commands/storage.ts")> => import("./commands/storage.ts");

export function addStorage(program: Command): void {
  const volume = program.command("volume").description("make and grow Volumes");
  volume
    .command("create <name>")
    .description("make a Volume; it is formatted when a VM first mounts it")
    .requiredOption("--size <size>", "its size, such as 10Gi", size)
    .option("--image <name>", "a MachineImage to start from (default: blank)")
    .option("--host <name>", "the host to keep it on (default: the only one, or its first VM's)")
    .option("--delete-with <vm>", "delete it when this VM is deleted")
    .addOption(timeout())
    .action(async (name, _options, command) => (await storage()).createVolumeCommand(name, command.optsWithGlobals()));
  volume
    .command("grow <name>")
    .description("grow a Volume, and its filesystem where hearth mounts it")
    .requiredOption("--size <size>", "its new size", size)
    .addOption(timeout())
    .action(async (name, _options, command) => (await storage()).growVolumeCommand(name, command.optsWithGlobals()));

  const folder = program.command("folder").description("offer and find shared folders");
  folder
    .command("share <name> <path>")
    .description("as an administrator, offer a host's folder to VMs")
    .option(
      "--with <namespace>",
      'who may mount it, or "*" for all; may be repeated (default: this namespace)',
      repeated,
    )
    .option("--read-only", "let no guest write to it")
    .option("--host <name>", "the host that has it (default: this machine)")
    .action(async (name, path, _options, command) =>
      (await storage()).shareFolderCommand(name, path, command.optsWithGlobals()),
    );
  folder
    .command("list")
    .description("list the SharedFolders that the namespace may mount")
    .addOption(timeout(30))
    .action(async (_options, command) => (await storage()).listFoldersCommand(command.optsWithGlobals()));
}
