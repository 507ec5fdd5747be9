// The command line. Each action loads its own code, which keeps start-up short.

import { Command, Option } from "commander";
import packageJson from "../../package.json" with { type: "json" };
import { VMMS } from "../vmm/capabilities.ts";
import { addCommandOptions, COMMAND_HINT, local, timeout } from "./options.ts";
import { addBackups } from "./program-backup.ts";
import { addClusters, addFleet } from "./program-fleet.ts";
import { addGateway } from "./program-gateway.ts";
import { addImages } from "./program-images.ts";
import { addServices } from "./program-services.ts";
import { addRun, addSet } from "./program-spec.ts";
import { addStorage } from "./program-storage.ts";
import { addUsage } from "./program-usage.ts";
import { count, machineName, wholeNumber } from "./usage.ts";

export const KUBECTL_VERBS = ["apply", "get", "describe", "delete", "wait"];

const installation = (): Promise<typeof import("./commands/installation.ts")> => import("./commands/installation.ts");
const machines = (): Promise<typeof import("./commands/machines.ts")> => import("./commands/machines.ts");
const forks = (): Promise<typeof import("./commands/forks.ts")> => import("./commands/forks.ts");
const access = (): Promise<typeof import("./commands/access.ts")> => import("./commands/access.ts");
const sshConfig = (): Promise<typeof import("./commands/ssh-config.ts")> => import("./commands/ssh-config.ts");
const exec = (): Promise<typeof import("./commands/exec.ts")> => import("./commands/exec.ts");

/** `guestCommand` is what followed `--`. */
export function buildProgram(guestCommand: string[]): Command {
  const program = new Command("hearth")
    .description("Virtual machines and host processes, declared as Kubernetes objects.")
    .version(packageJson.version)
    .option("-n, --namespace <name>", "the namespace to work in")
    .option("--kubeconfig <file>", "use another installation than the one in HEARTH_HOME")
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("(add --help for usage)")
    .exitOverride();
  addInstallation(program.commandsGroup("This installation:"));
  addMachines(program.commandsGroup("Virtual machines:"), guestCommand);
  addAccess(program.commandsGroup("Reaching a guest:"), guestCommand);
  addImages(program.commandsGroup("Images:"));
  addStorage(program.commandsGroup("Volumes and folders:"));
  addUsage(program.commandsGroup("Use and limits:"));
  program
    .commandsGroup("In a browser:")
    .command("ui")
    .description("print the web console's link, and serve it until stopped")
    .option("--port <port>", "the port to listen on (default: a free one)", count)
    .option("--address <address>", "the address to listen on", "127.0.0.1")
    .action(async (_options, command) => (await import("./commands/ui.ts")).uiCommand(command.optsWithGlobals()));
  program
    .commandsGroup("Objects:")
    .command("kubectl")
    .argument("[arguments...]")
    .description("run kubectl on this installation");
  for (const verb of KUBECTL_VERBS)
    program.command(verb).argument("[arguments...]").description(`short for: hearth kubectl ${verb}`);
  addGateway(program.commandsGroup("For E2B's SDKs:"));
  addClusters(program.commandsGroup("Kubernetes clusters:"));
  addFleet(program.commandsGroup("Hosts and users:"));
  addBackups(program.commandsGroup("Backup and recovery:"));
  addServices(program.commandsGroup("On an existing Kubernetes cluster or kcp:"));
  return program;
}

function addInstallation(program: Command): void {
  local(program, "setup")
    .description("fetch the programs, boot kit and starter image into the cache")
    .option("--update", "take Debian's current packages, with their security fixes")
    .option("--firecracker", "download Firecracker even if the cache is warm, and fail if that fails")
    .option("--gateway", 'also build the image of the gateway\'s template "base"')
    .option("--debian", 'also build the image "debian"')
    .option("--clusters", "also build the worker image")
    .action(async (options) => (await installation()).setupCommand(options));
  local(program, "up")
    .description("start hearth in the background, with this machine as a Host")
    .option("--name <name>", "the Host's name, fixed at the first start (default: local)")
    .option("--listen <address>", "serve other hosts and users at this address of the machine; it is remembered")
    .option(
      "--metrics <[address:]port>",
      "serve each VM's metrics for Prometheus; it is remembered, until you give off",
    )
    .option("--at-boot", "also start it whenever this machine boots; needs systemd")
    .addOption(new Option("--default-vmm <name>", "the VMM of new VMs that name none").choices(VMMS))
    .action(async (options) => (await installation()).upCommand(options));
  local(program, "down")
    .description("stop the guests gracefully, then hearth")
    .option("--keep-guests", "leave guests and processes running")
    .addOption(new Option("--purge", "also remove all state, disks included").conflicts("keepGuests"))
    .action(async (options) => (await installation()).downCommand(options));
  local(program, "status")
    .description("show the health of hearth's processes")
    .addOption(new Option("-o, --output <format>", "the output format").choices(["text", "json"]).default("text"))
    .action(async (options) => (await import("./commands/status.ts")).statusCommand(options));
  local(program, "doctor")
    .description("check this machine, and say how to fix it")
    .action(async () => (await import("./commands/doctor.ts")).doctorCommand());
}

function addMachines(program: Command, guestCommand: string[]): void {
  addRun(program, guestCommand);
  addSet(program);
  const changes = {
    start: "start a VM, and wait until it is Ready",
    stop: "shut a VM down, and keep its disks",
    restart: "give a VM a new run",
    pause: "save a VM's memory, and end its VMM",
    resume: "have a paused VM go on, and wait until it is Ready",
  };
  for (const change of ["start", "stop", "restart", "pause", "resume"] as const) {
    program
      .command(change)
      .addArgument(machineName())
      .description(changes[change])
      .addOption(timeout())
      .action(async (name, _options, command) =>
        (await machines()).changeCommand(change, name, command.optsWithGlobals()),
      );
  }
  program
    .command("snapshot")
    .addArgument(machineName())
    .argument("<snapshot>")
    .description("save a VM's disks and memory, while it runs on")
    .option("--no-memory", "save only its disks, as for a stopped VM")
    .addOption(timeout())
    .action(async (name, snapshot, _options, command) =>
      (await forks()).snapshotCommand(name, snapshot, command.optsWithGlobals()),
    );
  program
    .command("rollback")
    .addArgument(machineName())
    .argument("<snapshot>")
    .description("put a VM back as one of its Snapshots has it; what it wrote since is lost")
    .addOption(timeout())
    .action(async (name, snapshot, _options, command) =>
      (await forks()).rollbackCommand(name, snapshot, command.optsWithGlobals()),
    );
  program
    .command("fork")
    .addArgument(machineName())
    .description("make VMs that go on from a running VM or snapshot/NAME, and print their names when all are Ready")
    .option("--count <count>", "how many", wholeNumber, 1)
    .option("--ttl <seconds>", "delete them after this long", wholeNumber)
    .addOption(timeout())
    .action(async (name, _options, command) => (await forks()).forkCommand(name, command.optsWithGlobals()));
  program
    .command("migrate")
    .addArgument(machineName())
    .description("move a VM and its disks to another host; a running QEMU guest keeps running")
    .requiredOption("--to <host>", "the host to move it to")
    .addOption(timeout(86_400))
    .action(async (name, _options, command) => (await machines()).migrateCommand(name, command.optsWithGlobals()));
}

function addAccess(program: Command, guestCommand: string[]): void {
  const addRunning = (name: string, usage: string): Command =>
    addCommandOptions(program.command(name).argument("<name>").usage(usage).showHelpAfterError(COMMAND_HINT));
  addRunning("exec", "[user@]<name> [options] -- command...")
    .description("run a command in a VM")
    .option("--timeout <seconds>", "end the command and its children after this long, and exit with 124", wholeNumber)
    .action(async (name, _options, command) =>
      (await exec()).execCommand(name, command.optsWithGlobals(), guestCommand),
    );
  addRunning("ssh", "[user@]<name> [options] [-- command...]")
    .description("log in to a VM, with a shell or a command")
    .addOption(timeout())
    .action(async (name, _options, command) =>
      (await exec()).sshCommand(name, command.optsWithGlobals(), guestCommand),
    );
  program
    .command("ssh-config")
    .description("print OpenSSH settings with which ssh, scp, rsync, git and editors reach NAME.NAMESPACE.hearth")
    .action(async (_options, command) => (await sshConfig()).sshConfigCommand(command.optsWithGlobals()));
  program
    .command("ssh-prepare <host> <folder>", { hidden: true })
    .action(async (host, folder, _options, command) =>
      (await sshConfig()).sshPrepareCommand(host, folder, command.optsWithGlobals()),
    );
  program
    .command("ssh-proxy <host>", { hidden: true })
    .action(async (host, _options, command) => (await sshConfig()).sshProxyCommand(host, command.optsWithGlobals()));
  program
    .command("cp <from> <to> [more...]")
    .usage("[options] <from...> <to>")
    .description("copy files or folders; write the guest's side as [USER@]NAME:PATH")
    .addOption(new Option("-r, --recursive", "folders are copied anyway").hideHelp())
    .action(async (first, second, more, _options, command) => {
      const paths = [first, second, ...more];
      await (await import("./commands/copy.ts")).copyCommand(
        paths.slice(0, -1),
        paths.at(-1),
        command.optsWithGlobals(),
      );
    });
  program
    .command("port-forward")
    .addArgument(machineName())
    .argument("<ports...>")
    .description("forward local ports, each as LOCAL:GUEST, :GUEST or PORT")
    .option("--address <address>", "the local address to listen on", "127.0.0.1")
    .action(async (name, ports, _options, command) =>
      (await access()).forwardCommand(name, ports, command.optsWithGlobals()),
    );
  program
    .command("console")
    .addArgument(machineName())
    .description("attach to a VM's serial console; Ctrl-] leaves")
    .action(async (name, _options, command) =>
      (await import("./commands/console.ts")).consoleCommand(name, command.optsWithGlobals()),
    );
  program
    .command("vnc")
    .addArgument(machineName())
    .description("serve a VM's screen to a VNC viewer, until stopped")
    .option("--port <port>", "the loopback port (default: a free one)", wholeNumber)
    .option("--no-password", "let any user of this machine connect to that port")
    .addOption(
      new Option("--socket <path>", "a unix socket that only you can open, in place of a port").conflicts("port"),
    )
    .action(async (name, _options, command) =>
      (await import("./commands/screen.ts")).screenCommand(name, command.optsWithGlobals()),
    );
  program
    .command("denials")
    .addArgument(machineName())
    .description("list what a VM has lately tried to reach, and was refused")
    .action(async (name, _options, command) => (await access()).denialsCommand(name, command.optsWithGlobals()));
  program
    .command("logs <name>")
    .description("print a VM's console log, or with process/NAME a HostProcess's output")
    .option("-f, --follow", "keep printing; for a VM, until its run ends")
    .action(async (name, _options, command) => (await access()).logsCommand(name, command.optsWithGlobals()));
}
