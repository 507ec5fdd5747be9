import { constants } from "node:os";
import {
  type Ending,
  type Identity,
  isActive,
  type Supervisor,
  type Unit,
  type UnitSpec,
} from "../../../src/supervisor/supervisor.ts";
import { checkOwnName, checkSpec } from "../../../src/supervisor/unit-spec.ts";
import { backoffMs, type Clock } from "../../../src/system/clock.ts";

/** The programs that exist. */
export const PROGRAMS = {
  sleeps: "/bin/sleep",
  /** Takes its exit status, and how many milliseconds to run for. */
  exits: "/bin/exit",
  ignoresSignals: "/bin/stubborn",
  /** Exits 0 on a signal, as QEMU does. */
  vmm: "/bin/vmm",
};

interface Entry {
  spec: UnitSpec;
  unit: Exclude<Unit, { state: "absent" }>;
  /** Cancels whatever was to happen to it next. */
  cancel?: () => void;
}

/** A supervisor of imaginary processes. Each call takes effect before it returns. */
export class MemorySupervisor implements Supervisor {
  readonly backend = "builtin";
  readonly entries = new Map<string, Entry>();
  /** Says why a program that exists can't be started, if it can't. */
  blocker: (spec: UnitSpec) => string | undefined = () => undefined;
  onSpawn: (spec: UnitSpec, identity: Identity) => void = () => {};
  /** The next process gets this pid, or the first free one after it. */
  nextPid = 100;
  readonly #watchers = new Set<(name: string | undefined) => void>();
  readonly #clock: Clock;
  readonly #prefix: string;
  #invocations = 0;

  constructor(clock: Clock, prefix: string) {
    this.#clock = clock;
    this.#prefix = prefix;
  }

  peek(name: string): Unit {
    return this.entries.get(name)?.unit ?? { state: "absent" };
  }

  /** The identity of a unit's process, while it has one. */
  living(name: string): Identity | undefined {
    const unit = this.peek(name);
    return unit.state === "running" || unit.state === "stopping" ? unit.identity : undefined;
  }

  async inspect(name: string) {
    return this.peek(name);
  }

  async list() {
    return [...this.entries.keys()];
  }

  async start(spec: UnitSpec) {
    checkSpec(spec, this.#prefix);
    if (isActive(this.peek(spec.name))) return;
    const unit = { restartKey: spec.restartKey, restarts: 0, unenforced: [], shutdown: false };
    const entry: Entry = { spec, unit: { ...unit, state: "starting" } };
    this.entries.set(spec.name, entry);
    this.#set(entry, { state: "starting" });
    this.#next(entry, 5, () => this.#spawn(entry));
  }

  async stop(name: string) {
    checkOwnName(name, this.#prefix);
    const entry = this.entries.get(name);
    if (entry?.unit.state === "starting") this.#spawn(entry);
    if (entry?.unit.state === "restarting") this.#set(entry, { state: "ended", ending: entry.unit.ending });
    if (entry?.unit.state !== "running") return;
    const { argv, stop } = entry.spec;
    this.#set(entry, { state: "stopping", identity: entry.unit.identity });
    if (argv[0] === PROGRAMS.ignoresSignals) this.#endIn(entry, stop.graceSeconds * 1000, signalled("SIGKILL"));
    else this.#endIn(entry, 20, argv[0] === PROGRAMS.vmm ? { cause: "exited", code: 0 } : signalled(stop.signal));
  }

  async markShutdown(name: string) {
    checkOwnName(name, this.#prefix);
    const entry = this.entries.get(name);
    if (entry) entry.unit = { ...entry.unit, shutdown: true };
  }

  async remove(name: string) {
    checkOwnName(name, this.#prefix);
    if (isActive(this.peek(name))) throw new Error(`unit ${name} is still active`);
    if (this.entries.delete(name)) this.#notify(name);
  }

  watch(onChange: (name: string | undefined) => void) {
    this.#watchers.add(onChange);
    return () => void this.#watchers.delete(onChange);
  }

  close() {
    this.#watchers.clear();
  }

  /** Ends a unit's process from outside. Its restart policy applies. */
  end(name: string, ending: Ending): void {
    const entry = this.entries.get(name);
    if (!entry || !isActive(entry.unit)) return;
    const { restartPolicy } = entry.spec;
    const succeeded = ending.cause === "exited" && ending.code === 0;
    const again = restartPolicy === "Always" || (restartPolicy === "OnFailure" && !succeeded);
    if (!again || entry.unit.state === "stopping" || ending.cause === "rebooted") {
      this.#set(entry, { state: "ended", ending, identity: this.living(name) });
      return;
    }
    const restarts = entry.unit.restarts + 1;
    this.#set(entry, { state: "restarting", ending });
    this.#next(entry, backoffMs(restarts, 50, 30_000), () => {
      entry.unit = { ...entry.unit, restarts };
      this.#spawn(entry);
    });
  }

  reboot(): void {
    this.close();
    for (const name of this.entries.keys()) this.end(name, { cause: "rebooted" });
    this.nextPid = 100;
  }

  #spawn(entry: Entry): void {
    const { spec } = entry;
    const [program, code, lifeMs = 0] = spec.argv;
    const message = Object.values(PROGRAMS).includes(program) ? this.blocker(spec) : `${program} does not exist`;
    if (message) {
      this.end(spec.name, { cause: "unstartable", message });
      return;
    }
    while ([...this.entries.keys()].some((name) => this.living(name)?.pid === this.nextPid)) this.nextPid++;
    const identity = {
      hostBootID: this.#clock.bootID(),
      invocationID: `invocation-${++this.#invocations}`,
      pid: this.nextPid++,
      startTicks: this.#clock.uptimeMs(),
    };
    this.#set(entry, { state: "running", identity });
    if (program === PROGRAMS.exits) this.#endIn(entry, Number(lifeMs), { cause: "exited", code: Number(code) });
    this.onSpawn(spec, identity);
  }

  #endIn(entry: Entry, ms: number, ending: Ending): void {
    this.#next(entry, ms, () => this.end(entry.spec.name, ending));
  }

  #next(entry: Entry, ms: number, step: () => void): void {
    entry.cancel = this.#clock.after(ms, step);
  }

  #set(entry: Entry, state: { state: Unit["state"]; identity?: Identity; ending?: Ending }): void {
    entry.cancel?.();
    const { restartKey, restarts, unenforced, shutdown } = entry.unit;
    entry.unit = { restartKey, restarts, unenforced, shutdown, ...state } as Entry["unit"];
    this.#notify(entry.spec.name);
  }

  #notify(name: string): void {
    for (const watcher of this.#watchers) watcher(name);
  }
}

export function signalled(signal: string): Ending {
  return { cause: "signalled", signal: constants.signals[signal] };
}
