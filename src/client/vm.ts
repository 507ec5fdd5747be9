import { once } from "node:events";
import { type Duplex, PassThrough, type Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { VirtualMachines } from "../api/kinds.ts";
import { conditionOf, isReady, keyOf } from "../api/meta.ts";
import type { Snapshot } from "../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { openDownload, openRawStream, routeTo } from "../kube/client/agent-streams.ts";
import type { Usage } from "../protocol/streams.ts";
import {
  collect,
  type ExecOptions,
  type ExecResult,
  type GuestProcess,
  MAX_INLINE_BYTES,
  type SpawnOptions,
  scriptFor,
  spawnScript,
} from "./command.ts";
import { type ForkOptions, forkMachine, takeSnapshot } from "./forks.ts";
import * as lifecycle from "./lifecycle.ts";
import { migrate } from "./moves.ts";
import type { Session } from "./session.ts";
import { agentOf, startSsh } from "./ssh.ts";
import { download, type TransferOptions, upload } from "./transfer.ts";

export interface PortForward {
  local: number;
  guest: number;
  /** The local address to listen on. By default 127.0.0.1. */
  address?: string;
}

export interface LogOptions {
  follow?: boolean;
  /** Begins this far before the end. By default, with all that is kept. */
  lastBytes?: number;
}

/** One VirtualMachine. It never refers to a later one of the same name. */
export class Vm {
  readonly #session: Session;
  readonly #release: () => void;
  #object: VirtualMachine;

  constructor(session: Session, object: VirtualMachine, release = (): void => {}) {
    this.#session = session;
    this.#object = object;
    this.#release = release;
  }

  get name(): string {
    return this.#object.metadata.name;
  }

  /** The object as it was last read. */
  get object(): VirtualMachine {
    return this.#object;
  }

  async refresh(): Promise<VirtualMachine> {
    const latest = await this.#session.api.get(VirtualMachines, keyOf(this.#object));
    if (latest?.metadata.uid !== this.#object.metadata.uid) throw new Error(`VM "${this.name}" was deleted`);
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

  /** Moves it to a host: live where it can, and else by a stop and a start. Rejects if it stays where it was. */
  async migrate(host: string, options: lifecycle.WaitOptions = {}): Promise<void> {
    const wasRunning = (await this.refresh()).status?.phase === "Running";
    this.#object = await migrate(this.#session.api, this.#object, host, options);
    if (wasRunning && this.#object.status?.move?.live === false) await this.waitUntilReady(options);
  }

  /** Saves its root disk and, unless `memory` is false, its running guest. The Snapshot outlives it. */
  async snapshot(
    name: string,
    { memory = true, ...options }: lifecycle.WaitOptions & { memory?: boolean } = {},
  ): Promise<Snapshot> {
    const vm = await this.refresh();
    // The agent has a guest on the boot kit do this too, but has no way into a cloud image.
    if (!memory && isReady(vm)) await this.exec(["sync"], { signal: options.signal }).catch(() => {});
    return takeSnapshot(this.#session.api, vm, { name }, { ...options, memory });
  }

  /** Makes new VMs that each continue from this VM's present state, and resolves when all are Ready. */
  async fork(options: ForkOptions = {}): Promise<Vm[]> {
    const forks = await forkMachine(this.#session.api, await this.refresh(), options);
    return forks.map((fork) => new Vm(this.#session, fork));
  }

  /** Resolves once the VM and its root disk are gone. */
  delete(options: lifecycle.WaitOptions = {}): Promise<void> {
    this.#release();
    return lifecycle.remove(this.#session.api, this.#object, options);
  }

  /** Runs a command as root, with no shell between, and gathers its output. A non-zero status is not an error. */
  async exec(argv: string[], options: ExecOptions = {}): Promise<ExecResult> {
    return collect(await this.spawn(argv, options), options.stdin);
  }

  /** Like `exec`, with streams. */
  spawn(argv: string[], options: SpawnOptions = {}): Promise<GuestProcess> {
    return this.#shell(scriptFor(argv, options), options.signal, options.env !== undefined);
  }

  /** Runs a command, or else a login shell, on this process's own terminal. Resolves to its exit status. */
  async attach(argv: string[], { tty }: { tty?: boolean } = {}): Promise<number> {
    const command = argv.length > 0 ? scriptFor(argv) : undefined;
    if (command && Buffer.byteLength(command) > MAX_INLINE_BYTES) {
      const guest = await this.#shell(command);
      process.stdin.pipe(guest.stdin);
      guest.stdout.pipe(process.stdout);
      guest.stderr.pipe(process.stderr);
      return guest.exited.finally(() => process.stdin.destroy());
    }
    await this.waitUntilReady();
    const flags = [(tty ?? (!command && process.stdin.isTTY)) ? "-tt" : "-T"];
    return (await startSsh(this.#session, this.#object, { command, flags, stdio: "inherit" })).exited;
  }

  upload(localPath: string, guestPath: string, options: TransferOptions = {}): Promise<void> {
    return upload((script) => this.#shell(script, options.signal), localPath, guestPath, options);
  }

  download(guestPath: string, localPath: string, options: TransferOptions = {}): Promise<void> {
    return download((script) => this.#shell(script, options.signal), guestPath, localPath, options);
  }

  /** Forwards local ports to the guest's own loopback. Resolves once they listen. `ended` rejects if the link breaks. */
  async forward(ports: PortForward[]): Promise<{ close(): void; ended: Promise<void> }> {
    await this.waitUntilReady();
    const abort = new AbortController();
    const forwards = ports.flatMap(({ local, guest, address = "127.0.0.1" }) => [
      "-L",
      `[${address}]:${local}:127.0.0.1:${guest}`,
    ]);
    // ssh runs the local command once its ports listen.
    const settings = ["ExitOnForwardFailure=yes", "PermitLocalCommand=yes", "LocalCommand=echo"].flatMap((setting) => [
      "-o",
      setting,
    ]);
    const flags = ["-N", ...settings, ...forwards];
    const { child, exited } = await startSsh(this.#session, this.#object, {
      flags,
      stdio: ["ignore", "pipe", "ignore"],
      signal: abort.signal,
    });
    const ended = exited
      .then(() => Promise.reject(new Error(`the connection to VM "${this.name}" ended`)))
      .catch((error) => (abort.signal.aborted ? undefined : Promise.reject(error)));
    await Promise.race([once(child.stdout as Readable, "data"), ended]);
    return { close: () => abort.abort(), ended };
  }

  /** The serial console, starting with its last `lastBytes` of output, by default 4 KiB. Several may be open at once. */
  async console({ lastBytes }: Pick<LogOptions, "lastBytes"> = {}): Promise<Duplex> {
    const vm = await this.refresh();
    if (!vm.status?.microVM)
      throw new Error(`VM "${this.name}" is not running: ${conditionOf(vm.status, "Ready")?.message}`);
    const route = { ...routeTo(VirtualMachines.plural, vm, "console"), lastBytes };
    return openRawStream(this.#session.connection, agentOf(vm), route);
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
    return disk.once("error", () => copy.destroy(new Error(cause))).pipe(copy);
  }

  /** What the serial console has printed. It can be read while the VM is stopped too. `follow` ends with the run. */
  async logs({ follow, lastBytes }: LogOptions = {}): Promise<Readable> {
    const current = await this.refresh();
    const vm = follow ? await lifecycle.waitUntilBegun(this.#session.api, current) : current;
    const route = { ...routeTo(VirtualMachines.plural, vm, "logs", follow), lastBytes };
    return openDownload(this.#session.connection, agentOf(vm), route);
  }

  /** The CPU time and resident memory of its VMM, as of now. */
  async usage(): Promise<Usage> {
    const vm = await this.refresh();
    const route = routeTo(VirtualMachines.plural, vm, "usage");
    return (await json(await openDownload(this.#session.connection, agentOf(vm), route))) as Usage;
  }

  async #shell(script: string, signal?: AbortSignal, secret?: boolean): Promise<GuestProcess> {
    await this.waitUntilReady({ signal });
    return spawnScript(this.#session, this.#object, script, { signal, secret });
  }
}
