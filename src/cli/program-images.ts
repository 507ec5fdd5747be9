// The commands that bring images in, and take disks out. Each action loads its own code.
import { type Command, Option } from "commander";
import { timeout } from "./options.ts";
import { machineName, size } from "./usage.ts";

const images = (): Promise<typeof import("./commands/images.ts")> => import("./commands/images.ts");

export function addImages(program: Command): void {
  const image = program.command("image").description("find and bring in images");
  image
    .command("list")
    .description("list the images that the namespace may use, and the short names of ready-made ones")
    .addOption(timeout(30))
    .action(async (_options, command) =>
      (await import("./commands/allowance.ts")).listImagesCommand(command.optsWithGlobals()),
    );
  image
    .command("import <name> [source]")
    .description(
      "make a MachineImage from a short name, URL, file, container image, vm/NAME or volume/NAME, and wait until it is Ready; a short name needs no source",
    )
    .option("--sha256 <digest>", "the digest that the URL's or file's bytes must have")
    .option("--checksums <url>", "a published list that has the SHA-256 or SHA-512 of the URL's file")
    .option("--pull-secret <name>", "a docker-registry Secret to log in with")
    .option("--insecure", "let the registry use plain HTTP or an unknown certificate")
    .addOption(
      new Option("--boot <way>", "how it boots (default: told from its content)").choices(["kit", "bios", "uefi"]),
    )
    .option("--memory <size>", "the memory of VMs that set none", size)
    .option("--host <name>", "the host to import it on")
    .action(async (name, source, _options, command) =>
      (await images()).importCommand(name, source, command.optsWithGlobals()),
    );
  program
    .command("export")
    .addArgument(machineName())
    .argument("<file>")
    .description("write a stopped VM's root disk as qcow2; - is stdout")
    .option("--force", "replace the file if it exists")
    .action(async (name, file, _options, command) =>
      (await import("./commands/export.ts")).exportCommand(name, file, command.optsWithGlobals()),
    );
}
