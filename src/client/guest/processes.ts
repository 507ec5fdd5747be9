// Starts, lists and joins processes through a guest's agent.
import type { Readable, Writable } from "node:stream";
import { Message, receiveNext } from "../../protocol/guest/messages.ts";
import { unlessAborted } from "../../system/abort.ts";
import { hasCode } from "../../system/errors.ts";
import { checkSize, type GuestProcess, type SpawnOptions, type TerminalSize, variablesOf } from "../command.ts";
import { HearthError } from "../errors.ts";
import type { GuestConnection } from "./connection.ts";
import { Follower, type ProcessIdentity, readJoined } from "./follower.ts";

const DEFAULT_TERMINAL = { cols: 80, rows: 24 };
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const MAX_LISTED = 10_000;
/** After an abort, how long the guest gets to end the command and to hand over its last output. */
const ABORT_MS = 5000;

export interface ProcessInfo {
  pid: number;
  /** It is empty for a shell. */
  argv: string[];
  user: string;
  tty: boolean;
  startedAt: Date;
}

export interface JoinOptions {
  /** With false, its output begins with what it prints next. */
  replay?: boolean;
}

export interface StartOptions extends SpawnOptions {
  /** Opens a login session for it, where the guest has logind. */
  session?: boolean;
}

export async function startProcess(
  connection: GuestConnection,
  argv: string[],
  options: StartOptions,
): Promise<AgentProcess> {
  const { user, cwd, timeoutMs, detach, follow, session, signal } = options;
  const tty = options.tty ? checkSize(options.tty === true ? DEFAULT_TERMINAL : options.tty) : undefined;
  const env = [...(tty ? ["TERM=xterm-256color"] : []), ...variablesOf(options).map((pair) => pair.join("="))];
  const request = {
    argv,
    env,
    cwd,
    tty,
    detach,
    follow,
    session,
    user: user?.toString(),
    timeoutMs: timeoutMs && Math.ceil(timeoutMs),
  };
  const stream = await connection.open("start", request, signal);
  const { vm } = connection;
  const joined = await (signal ? unlessAborted(readJoined(stream), signal) : readJoined(stream)).catch(
    async (error) => {
      stream.close();
      throw (hasCode(error, "ConnectionLost") && (await connection.whyLost(vm))) || error;
    },
  );
  const isFollowed = !detach || follow;
  if (!isFollowed) stream.close();
  const owner = isFollowed
    ? new Follower(connection, Promise.resolve(joined), { owns: !detach, withOutput: true })
    : undefined;
  if (owner && timeoutMs) {
    const timer = setTimeout(() => owner.expectEnd(), Math.min(timeoutMs, LONGEST_TIMER_MS)).unref();
    owner.exit.finally(() => clearTimeout(timer)).catch(() => {});
  }
  return new AgentProcess(connection, joined, { owner, signal });
}

export async function joinProcess(
  connection: GuestConnection,
  pid: number,
  { replay = true }: JoinOptions,
): Promise<AgentProcess> {
  // The guest's agent begins at the end of the output if the offset is past it.
  const joined = await readJoined(await connection.open("join", { pid, from: replay ? -1 : Number.MAX_SAFE_INTEGER }));
  if (replay) joined.stream.close();
  const owner = replay
    ? undefined
    : new Follower(connection, Promise.resolve(joined), { owns: false, withOutput: true });
  return new AgentProcess(connection, joined, { owner });
}

export function listProcesses(connection: GuestConnection): Promise<ProcessInfo[]> {
  return connection.using("list", {}, undefined, async (stream) => {
    const processes: ProcessInfo[] = [];
    for (let next = await receiveNext(stream); next instanceof Message; next = await receiveNext(stream)) {
      if (processes.length === MAX_LISTED)
        throw new HearthError("TooLarge", `the guest lists over ${MAX_LISTED} processes`);
      processes.push({
        pid: next.integer("pid"),
        argv: next.texts("argv"),
        user: next.text("user") || "root",
        tty: next.flag("tty"),
        startedAt: new Date(next.integer("startedAtMs")),
      });
    }
    return processes;
  });
}

/**
 * A process that is detached or was joined is followed only once its streams or its end are asked for. So it neither
 * keeps this program running, nor waits for it to read.
 */
export class AgentProcess implements GuestProcess {
  readonly pid: number;
  timedOut = false;
  readonly #connection: GuestConnection;
  readonly #id: string;
  #withOutput?: Follower;
  #withoutOutput?: Follower;
  #exited?: Promise<number>;
  readonly #signal?: AbortSignal;

  constructor(
    connection: GuestConnection,
    { id, pid }: ProcessIdentity,
    { owner, signal }: { owner?: Follower; signal?: AbortSignal },
  ) {
    this.pid = pid;
    this.#id = id;
    this.#connection = connection;
    this.#withOutput = owner;
    this.#signal = signal;
    const onAbort = (): void => void this.#abort();
    if (signal?.aborted) onAbort();
    signal?.addEventListener("abort", onAbort, { once: true });
    if (owner) this.exited.finally(() => signal?.removeEventListener("abort", onAbort)).catch(() => {});
  }

  get stdin(): Writable {
    return this.#anyFollower().stdin;
  }

  get stdout(): Readable {
    return this.#outputFollower().stdout;
  }

  get stderr(): Readable {
    return this.#outputFollower().stderr;
  }

  get exited(): Promise<number> {
    this.#exited ??= this.#anyFollower()
      .exit.finally(() => this.#signal?.throwIfAborted())
      .then(({ exitCode, timedOut }) => {
        this.timedOut = timedOut;
        return exitCode;
      });
    return this.#exited;
  }

  async kill(signal?: NodeJS.Signals | number): Promise<void> {
    this.#withOutput?.expectEnd();
    await this.#unlessGone("signal", { signal: signal?.toString() });
  }

  async resize(size: TerminalSize | number, rows = 0): Promise<void> {
    await this.#unlessGone("resize", { tty: checkSize(typeof size === "number" ? { cols: size, rows } : size) });
  }

  /** Stops following it. One that is not detached is then ended, or its terminal is hung up. */
  disconnect(): void {
    this.#withOutput?.abandon();
    this.#withoutOutput?.abandon();
  }

  async #unlessGone(operation: "signal" | "resize", request: object): Promise<void> {
    await this.#connection.request(operation, { id: this.#id, pid: this.pid, ...request }).catch((error) => {
      if (!hasCode(error, "ESRCH")) throw error;
    });
  }

  async #abort(): Promise<void> {
    setTimeout(() => this.disconnect(), ABORT_MS).unref();
    await this.kill().catch(() => this.disconnect());
  }

  #outputFollower(): Follower {
    this.#withOutput ??= this.#follow({ withOutput: true });
    return this.#withOutput;
  }

  #anyFollower(): Follower {
    this.#withoutOutput ??= this.#withOutput ?? this.#follow({ withOutput: false });
    return this.#withoutOutput;
  }

  #follow({ withOutput }: { withOutput: boolean }): Follower {
    const request = { id: this.#id, pid: this.pid, from: withOutput ? 0 : -1 };
    const joined = this.#connection.open("join", request).then(readJoined);
    return new Follower(this.#connection, joined, { owns: false, withOutput });
  }
}
