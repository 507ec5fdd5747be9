// Reaches a guest that has no agent, by SSH. That can do less, and what it can't do is refused.
import { once } from "node:events";
import type { Readable } from "node:stream";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { pickPort } from "../../system/ports.ts";
import type { GuestProcess, SpawnOptions } from "../command.ts";
import { HearthError } from "../errors.ts";
import type { Forwarding, PortForward } from "../guest/forward.ts";
import { type AttachOptions, wantsTerminal } from "../guest/terminal.ts";
import type { Session } from "../session.ts";
import type { TransferOptions } from "../transfer.ts";
import { MAX_INLINE_BYTES, scriptFor, spawnScript } from "./command.ts";
import { startSsh } from "./connect.ts";
import { download, upload } from "./copy.ts";

export class SshGuest {
  readonly #session: Session;
  readonly #vm: VirtualMachine;
  /** Says why the agent can't be used. */
  readonly #noAgent: Error;

  constructor(session: Session, vm: VirtualMachine, noAgent: Error) {
    this.#session = session;
    this.#vm = vm;
    this.#noAgent = noAgent;
  }

  spawn(argv: string[], options: SpawnOptions): Promise<GuestProcess> {
    this.#refuseWhatNeedsAgent(options);
    if (options.tty) throw this.#noAgent;
    return this.#shell(scriptFor(argv, options), { signal: options.signal, secret: options.env !== undefined });
  }

  async attach(argv: string[], options: AttachOptions): Promise<number> {
    this.#refuseWhatNeedsAgent(options);
    const { signal, env, cwd } = options;
    const tty = wantsTerminal(argv, options);
    const command = argv.length > 0 ? scriptFor(argv, options) : undefined;
    if ((env && tty) || (!command && (env || cwd))) throw this.#noAgent;
    if (command && (env || Buffer.byteLength(command) > MAX_INLINE_BYTES)) {
      const guest = await this.#shell(command, { signal, secret: true });
      process.stdin.pipe(guest.stdin);
      guest.stdout.pipe(process.stdout);
      guest.stderr.pipe(process.stderr);
      return guest.exited.finally(() => process.stdin.destroy());
    }
    const flags = [tty ? "-tt" : "-T"];
    return (await startSsh(this.#session, this.#vm, { command, flags, stdio: "inherit", signal })).exited;
  }

  upload(from: string, to: string, options: TransferOptions): Promise<void> {
    this.#refuseWhatNeedsAgent(options);
    return upload((script) => this.#shell(script, options), from, to, options);
  }

  download(from: string, to: string, options: TransferOptions): Promise<void> {
    this.#refuseWhatNeedsAgent(options);
    return download((script) => this.#shell(script, options), from, to, options);
  }

  async forward(wanted: Required<PortForward>[]): Promise<Forwarding> {
    const taken = new Set<number>();
    const ports: Required<PortForward>[] = [];
    for (const port of wanted) ports.push({ ...port, local: port.local || (await pickPort(taken, port.address)) });
    const forwards = ports.flatMap(({ local, guest, address }) => ["-L", `[${address}]:${local}:127.0.0.1:${guest}`]);
    // ssh runs the local command once its ports listen.
    const settings = ["ExitOnForwardFailure=yes", "PermitLocalCommand=yes", "LocalCommand=echo"];
    const abort = new AbortController();
    const { child, exited } = await startSsh(this.#session, this.#vm, {
      flags: ["-N", ...settings.flatMap((setting) => ["-o", setting]), ...forwards],
      stdio: ["ignore", "pipe", "ignore"],
      signal: abort.signal,
    });
    const ended = exited
      .then(() =>
        Promise.reject(new HearthError("ConnectionLost", `the connection to VM "${this.#vm.metadata.name}" ended`)),
      )
      .catch((error) => (abort.signal.aborted ? undefined : Promise.reject(error)));
    await Promise.race([once(child.stdout as Readable, "data"), ended]);
    return { ports, close: () => abort.abort(), ended };
  }

  #refuseWhatNeedsAgent({
    user = "root",
    timeoutMs,
    detach,
  }: Pick<SpawnOptions, "user" | "timeoutMs" | "detach">): void {
    if (!["root", "0"].includes(`${user}`) || timeoutMs || detach) throw this.#noAgent;
  }

  #shell(script: string, options: { signal?: AbortSignal; secret?: boolean }): Promise<GuestProcess> {
    return spawnScript(this.#session, this.#vm, script, options);
  }
}
