import { type Duplex, PassThrough, type Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { VirtualMachines } from "../api/kinds.ts";
import { conditionOf, isReady, keyOf } from "../api/meta.ts";
import { givenName } from "../api/pool-members.ts";
import type { ExitCodes } from "../api/v1alpha1/guest.ts";
import type { Snapshot } from "../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { openDownload, openRawStream, routeTo } from "../kube/client/agent-streams.ts";
import type { Denial, Usage } from "../protocol/streams.ts";
import { hasCode } from "../system/errors.ts";
import {
  COMMAND_OPTIONS,
  checkCommand,
  checkEncoding,
  collect,
  type ExecOptions,
  type ExecResult,
  type GuestProcess,
  type SpawnOptions,
} from "./command.ts";
import * as edits from "./edits.ts";
import { checkOptions, HearthError, invalid } from "./errors.ts";
import { type ForkOptions, forkMachine, takeSnapshot } from "./forks.ts";
import { GuestConnection } from "./guest/connection.ts";
import { downloadThroughAgent } from "./guest/download.ts";
import { GuestFiles } from "./guest/files.ts";
import {
  checkForward,
  connectThroughAgent,
  type Forwarding,
  type ForwardOptions,
  forwardThroughAgent,
  type PortForward,
} from "./guest/forward.ts";
import type { JoinOptions } from "./guest/processes.ts";
import { joinProcess, listProcesses, type ProcessInfo, startProcess } from "./guest/processes.ts";
import { type AttachOptions, attachThroughAgent } from "./guest/terminal.ts";
import { uploadThroughAgent } from "./guest/upload.ts";
import * as lifecycle from "./lifecycle.ts";
import { migrate } from "./moves.ts";
import { rollBack } from "./rollback.ts";
import type { Session } from "./session.ts";
import { agentOf } from "./ssh/connect.ts";
import { SshGuest } from "./ssh/guest.ts";
import { TRANSFER_OPTIONS, type TransferOptions } from "./transfer.ts";

export interface LogOptions {
  follow?: boolean;
  /** Begins this far before the end. By default, with all that is kept. */
  lastBytes?: number;
}

/** One VirtualMachine. It never refers to a later one of the same name. */
export class Vm extends GuestFiles {
  readonly #connection: GuestConnection;
  readonly #session: Session;
  readonly #release: () => void;
  #object: VirtualMachine;

  constructor(session: Session, object: VirtualMachine, release = (): void => {}) {
    super();
    const waitUntilReady = (signal: AbortSignal | undefined): Promise<void> => this.waitUntilReady({ signal });
    this.#connection = new GuestConnection({ session, current: () => this.#object, waitUntilReady });
    this.#session = session;
    this.#object = object;
    this.#release = release;
  }

  protected get connection(): GuestConnection {
    return this.#connection;
  }

  /** For a VM from a Pool, the name that its claimer gave it. */
  get name(): string {
    return givenName(this.#object);
  }

  /** The object as it was last read. */
  get object(): VirtualMachine {
    return this.#object;
  }

  async refresh(): Promise<VirtualMachine> {
    const latest = await this.#session.api.get(VirtualMachines, keyOf(this.#object));
    if (latest?.metadata.uid !== this.#object.metadata.uid)
      throw new HearthError("Deleted", `VM "${this.name}" was deleted`);
    this.#object = latest;
    return latest;
  }

  /** Resolves when SSH answers. Rejects if the VM is stopped, or can't start without help. */
  async waitUntilReady(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#object = await lifecycle.waitUntilReady(this.#session.api, await this.refresh(), options);
  }

  async start(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#object = await lifecycle.start(this.#session.api, await this.refresh(), options);
  }

  async stop(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#object = await lifecycle.stop(this.#session.api, this.#object, options);
  }

  async restart(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#object = await lifecycle.restart(this.#session.api, this.#object, options);
  }

  /** Saves its memory, and ends its VMM. Rejects if it runs on, as when its host has no space. */
  async pause(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#object = await lifecycle.pause(this.#session.api, await this.refresh(), options);
  }

  async resume(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#object = await lifecycle.resume(this.#session.api, await this.refresh(), options);
  }

  /** Changes what it may connect to, and resolves when that is in force. */
  async setNetwork(policy: lifecycle.NetworkPolicy, options: lifecycle.WaitOptions = {}): Promise<void> {
    checkOptions("setNetwork", policy, ["egress", "allow"]);
    this.#object = await lifecycle.setNetwork(this.#session.api, this.#object, policy, options);
  }

  /**
   * Edits its spec, and resolves once a running guest has all that it can be given. The condition RestartRequired names
   * the rest. An edit that is refused, or fails, is taken back.
   */
  async update(edit: edits.SpecEdit, options: lifecycle.WaitOptions = {}): Promise<void> {
    checkOptions("update", options, lifecycle.WAIT_OPTIONS);
    this.#object = await edits.update(this.#session.api, this.#object, edit, options);
  }

  /** For a VM that is Ready: resolves once its guest has its user, mounts and size. Rejects if it can't be given them. */
  async waitUntilSetUp(options: lifecycle.WaitOptions = {}): Promise<void> {
    const { user, mounts, maxCpus, maxMemory } = this.#object.spec;
    if (user ?? mounts ?? maxCpus ?? maxMemory)
      this.#object = await edits.waitUntilSetUp(this.#session.api, this.#object, options);
  }

  /** Resolves to the exit statuses of its user data and entrypoint, once the first has failed or both have ended. */
  async waitForExit(options: lifecycle.WaitOptions = {}): Promise<ExitCodes> {
    return edits.waitForExit(this.#session.api, await this.refresh(), options);
  }

  /** What it has lately tried to reach, and was refused. */
  async denials(): Promise<Denial[]> {
    const vm = await this.refresh();
    const route = routeTo(VirtualMachines.plural, vm, "denials");
    return (await json(await openDownload(this.#session.connection, agentOf(vm), route))) as Denial[];
  }

  /** Moves it to a host: live where it can, and else by a stop and a start. Rejects if it stays where it was. */
  async migrate(host: string, options: lifecycle.WaitOptions = {}): Promise<void> {
    const wasRunning = (await this.refresh()).status?.phase === "Running";
    this.#object = await migrate(this.#session.api, this.#object, host, options);
    if (wasRunning && this.#object.status?.move?.live === false) await this.waitUntilReady(options);
  }

  /** Saves its disks and, unless `memory` is false, its running guest. The Snapshot outlives it. */
  async snapshot(
    name: string,
    { memory = true, ...options }: lifecycle.WaitOptions & { memory?: boolean } = {},
  ): Promise<Snapshot> {
    const vm = await this.refresh();
    checkOptions("snapshot", options, ["memory", ...lifecycle.WAIT_OPTIONS]);
    // The host freezes the filesystem of a guest that has an agent, but has no way into one that has none.
    const flushBySsh = (ssh: SshGuest): Promise<unknown> =>
      ssh.spawn(["sync"], options).then((sync) => collect(sync, {}));
    if (!memory && isReady(vm))
      await this.#reach(() => this.#connection.connect(options.signal), flushBySsh).catch(() => {});
    return takeSnapshot(this.#session.api, vm, { name }, { ...options, memory });
  }

  /** Puts its disks and memory back as one of its Snapshots has them. What it wrote since is lost. */
  async rollback(snapshot: string, options: lifecycle.WaitOptions = {}): Promise<void> {
    checkOptions("rollback", options, lifecycle.WAIT_OPTIONS);
    this.#object = await rollBack(this.#session.api, this.#object, snapshot, options);
  }

  /** Makes new VMs that each continue from this VM's present state, and resolves when all are Ready. */
  async fork(options: ForkOptions = {}): Promise<Vm[]> {
    const forks = await forkMachine(this.#session, await this.refresh(), options);
    return forks.map(({ object, release }) => new Vm(this.#session, object, release));
  }

  /** Resolves once the VM and its root disk are gone. */
  delete(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#release();
    return lifecycle.remove(this.#session.api, this.#object, options);
  }

  /** Runs a command, with no shell between, and gathers its output. A non-zero status is not an error. */
  exec(argv: string[], options: ExecOptions & { encoding: "buffer" | null }): Promise<ExecResult<Buffer>>;
  exec(argv: string[], options?: ExecOptions): Promise<ExecResult>;
  async exec(argv: string[], options: ExecOptions = {}): Promise<ExecResult<string | Buffer>> {
    checkOptions("exec", options, [...COMMAND_OPTIONS, "stdin", "encoding"]);
    const { stdin, encoding, ...command } = options;
    checkEncoding(encoding);
    return collect(await this.spawn(argv, command), { stdin, encoding });
  }

  /** Like `exec`, with streams. */
  async spawn(argv: string[], options: SpawnOptions = {}): Promise<GuestProcess> {
    checkOptions("spawn", options, [...COMMAND_OPTIONS, "tty", "detach", "follow"]);
    checkCommand(argv, options);
    return this.#reach<GuestProcess>(
      () => startProcess(this.#connection, argv, options),
      (ssh) => ssh.spawn(argv, options),
    );
  }

  /** Runs a command, or else a shell, on this process's own terminal. Resolves to its exit status, or 124 at a timeout. */
  async attach(argv: string[], options: AttachOptions = {}): Promise<number> {
    checkOptions("attach", options, [...COMMAND_OPTIONS, "tty", "session"]);
    checkCommand(argv, options, { mayBeShell: true });
    return this.#reach(
      () => attachThroughAgent(this.#connection, argv, options),
      (ssh) => ssh.attach(argv, options),
    );
  }

  /** The commands that any client has started, and that have not finished. */
  processes(): Promise<ProcessInfo[]> {
    return listProcesses(this.#connection);
  }

  /** Joins such a command, or a detached one that has finished lately. Its output begins with the last 1Mi. */
  async process(pid: number, options: JoinOptions = {}): Promise<GuestProcess> {
    checkOptions("process", options, ["replay"]);
    if (!Number.isSafeInteger(pid)) throw invalid("a pid is a whole number");
    return joinProcess(this.#connection, pid, options);
  }

  /** Copies a file or folder as cp -r does. Each file appears whole or not at all. */
  async upload(localPath: string, guestPath: string, options: TransferOptions = {}): Promise<void> {
    checkOptions("upload", options, TRANSFER_OPTIONS);
    await this.#reach(
      () => uploadThroughAgent(this.#connection, localPath, guestPath, options),
      (ssh) => ssh.upload(localPath, guestPath, options),
    );
  }

  async download(guestPath: string, localPath: string, options: TransferOptions = {}): Promise<void> {
    checkOptions("download", options, TRANSFER_OPTIONS);
    await this.#reach(
      () => downloadThroughAgent(this.#connection, guestPath, localPath, options),
      (ssh) => ssh.download(guestPath, localPath, options),
    );
  }

  /** Forwards local ports to the guest's own loopback. Resolves once they listen. */
  async forward(ports: PortForward[], options: ForwardOptions = {}): Promise<Forwarding> {
    checkOptions("forward", options, ["onError"]);
    const wanted = ports.map(checkForward);
    return this.#reach(
      () => forwardThroughAgent(this.#connection, wanted, options),
      (ssh) => ssh.forward(wanted),
    );
  }

  /** Connects to a TCP port on the guest's own loopback. */
  connect(port: number): Promise<Duplex> {
    return connectThroughAgent(this.#connection, checkForward({ local: 0, guest: port }).guest);
  }

  /** The serial console, starting with its last `lastBytes` of output, by default 4 KiB. Several may be open at once. */
  async console({ lastBytes }: Pick<LogOptions, "lastBytes"> = {}): Promise<Duplex> {
    const vm = await this.refresh();
    if (!vm.status?.microVM)
      throw new HearthError(
        "NotRunning",
        `VM "${this.name}" is not running: ${conditionOf(vm.status, "Ready")?.message}`,
      );
    const route = { ...routeTo(VirtualMachines.plural, vm, "console"), lastBytes };
    return openRawStream(this.#session.connection, agentOf(vm), route);
  }

  /** A connection to its SSH server, for a client of your own. */
  async ssh(): Promise<Duplex> {
    const vm = await this.refresh();
    return openRawStream(this.#session.connection, agentOf(vm), routeTo(VirtualMachines.plural, vm, "ssh"));
  }

  /** The screen of a VM with `display`, speaking VNC with no password of its own. */
  async screen(): Promise<Duplex> {
    const vm = await this.refresh();
    return openRawStream(this.#session.connection, agentOf(vm), routeTo(VirtualMachines.plural, vm, "vnc"));
  }

  /** The root disk of a stopped VM, as a qcow2 that rests on nothing. */
  async export(): Promise<Readable> {
    const vm = await this.refresh();
    const disk = await openDownload(
      this.#session.connection,
      agentOf(vm),
      routeTo(VirtualMachines.plural, vm, "export"),
    );
    const cause = `the export of VM "${this.name}" was cut short: the agent of host "${agentOf(vm).hostName}" stopped, the link to it broke, or your access ended; try again`;
    const copy = new PassThrough().once("close", () => disk.destroy());
    return disk.once("error", () => copy.destroy(new HearthError("ConnectionLost", cause))).pipe(copy);
  }

  /** What the serial console has printed. It can be read while the VM is stopped too. `follow` ends with the run. */
  async logs({ follow, lastBytes }: LogOptions = {}): Promise<Readable> {
    const current = await this.refresh();
    const vm = follow ? await lifecycle.waitUntilBegun(this.#session.api, current) : current;
    const route = { ...routeTo(VirtualMachines.plural, vm, "logs", follow), lastBytes };
    return openDownload(this.#session.connection, agentOf(vm), route);
  }

  /** What it uses of its host, as of now. */
  async usage(): Promise<Usage> {
    const vm = await this.refresh();
    const route = routeTo(VirtualMachines.plural, vm, "usage");
    return (await json(await openDownload(this.#session.connection, agentOf(vm), route))) as Usage;
  }

  async #reach<T>(throughAgent: () => Promise<T>, bySsh: (ssh: SshGuest) => Promise<T>): Promise<T> {
    try {
      return await throughAgent();
    } catch (error) {
      if (!hasCode(error, "NoGuestAgent")) throw error;
      await this.waitUntilReady();
      return bySsh(new SshGuest(this.#session, this.#object, error as Error));
    }
  }
}
