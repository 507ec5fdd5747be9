import { setMaxListeners } from "node:events";
import { Events, Leases } from "../../src/api/kinds.ts";
import type { Kind, KubeObject } from "../../src/api/meta.ts";
import type { Api } from "../../src/kube/client/api.ts";
import type { Runtime } from "../../src/kube/runtime/runtime.ts";
import type { Clock } from "../../src/system/clock.ts";
import type { MemoryApi } from "./stand-ins/api.ts";
import type { SteppedClock } from "./timeline.ts";
import type { World } from "./world.ts";

const WATCH_MS = 18_000;
const STALL_MS = 22_000;
/** Calls that hearth stops repeating by design, so that failing them would rightly change the end state. */
const GIVEN_UP_ON = ["diskStore.importImage", "diskStore.saveSnapshot"];

/** The faults that last for a while and strike single calls or events. */
export type Spell = "failed call" | "lost reply" | "stale read" | "dropped event";

export interface Call {
  /** Such as "supervisor.stop" or "api.delete". */
  name: string;
  /** What it is about: a unit's name, a folder's id, or an object. */
  subject?: unknown;
  /** A "chore" is a write that a settled system keeps making, or that only people read. */
  type: "read" | "effect" | "chore";
}

/** One of hearth's processes, across its restarts. */
export class Actor {
  readonly name: string;
  readonly clock: SteppedClock;
  readonly world: World;
  readonly spells = new Map<Spell, { until: number; chance: number }>();
  pausedUntil = 0;
  life?: Life;
  readonly #main: (life: Life) => unknown;
  #cancelStart?: () => void;

  constructor(world: World, name: string, clock: SteppedClock, main: (life: Life) => unknown) {
    this.world = world;
    this.name = name;
    this.clock = clock;
    this.#main = main;
  }

  /** Ends it as SIGKILL would: nothing of it runs again, though a request that it has sent may still arrive. */
  kill(): void {
    this.#cancelStart?.();
    this.life?.end();
    this.life = undefined;
    this.pausedUntil = 0;
  }

  restart(afterMs: number): void {
    this.kill();
    this.world.disturb(afterMs);
    this.#cancelStart = this.world.timeline.after(afterMs, () => {
      this.life = new Life(this);
      Promise.resolve(this.#main(this.life)).catch((error) => this.world.violate(`${this.name} failed: ${error}`));
    });
  }

  /** Whether a spell strikes this very call or event. */
  suffers(spell: Spell): boolean {
    const cast = this.spells.get(spell);
    if (!cast || cast.until <= this.world.timeline.now || !this.world.random.chance(cast.chance)) return false;
    this.world.count(spell, this.name);
    return true;
  }
}

/** One run of a process. Everything that it does to the world passes through here. */
export class Life {
  readonly runtime: Runtime;
  readonly #actor: Actor;
  readonly #world: World;
  readonly #endings = new Set<() => void>();
  #alive = true;

  constructor(actor: Actor) {
    this.#actor = actor;
    this.#world = actor.world;
    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const clock: Clock = { ...actor.clock, after: (ms, callback) => this.after(ms, callback) };
    const say = (fields: object, text: string) => this.#world.trace?.(actor.name, `${text} ${JSON.stringify(fields)}`);
    this.runtime = { api: this.reach(this.#world.api), clock, log: { info: say, warn: say }, signal };
  }

  end(): void {
    this.#alive = false;
    for (const ending of this.#endings) ending();
  }

  /** A timer that waits out a pause, and never fires in a dead process. */
  after(ms: number, callback: () => void): () => void {
    const { timeline } = this.#world;
    const fire = () => {
      if (!this.#alive) return;
      const pausedMs = this.#actor.pausedUntil - timeline.now;
      if (pausedMs > 0) cancel = timeline.after(pausedMs, fire);
      else callback();
    };
    let cancel = timeline.after(ms, fire);
    return () => cancel();
  }

  /** Makes a call take time, and exposes it to faults. A pause holds a write back until the process wakes. */
  call<T>(call: Call, perform: () => Promise<T>): Promise<T> {
    const [actor, world] = [this.#actor, this.#world];
    return new Promise((resolve, reject) => {
      const reply = (settle: () => void) => this.after(world.latencyMs(), settle);
      const fail = (error: unknown) => reply(() => reject(error));
      const arrive = () => {
        if (!GIVEN_UP_ON.includes(call.name) && actor.suffers("failed call"))
          return fail(new Error(`${call.name} failed`));
        if (call.type === "effect") world.events.emit("intent", call, actor);
        const lost = call.type !== "read" && !GIVEN_UP_ON.includes(call.name) && actor.suffers("lost reply");
        perform().then((value) => {
          if (lost) fail(new Error(`the reply to ${call.name} was lost`));
          else reply(() => resolve(value));
          if (call.type === "effect") world.noteEffect(call, actor);
        }, fail);
      };
      if (!this.#alive) return;
      if (call.type === "read") return void arrive();
      let arrived = false;
      const arriveOnce = () => {
        if (arrived) return;
        arrived = true;
        this.#endings.delete(outlive);
        arrive();
      };
      const outlive = () => world.timeline.after(world.latencyMs(), arriveOnce);
      if (call.name.startsWith("api.")) this.#endings.add(outlive);
      this.after(world.latencyMs(), arriveOnce);
    });
  }

  /** A stand-in as this process sees it. Methods that are not named are left out. */
  connect<T extends object>(label: string, target: T, types: { [K in keyof T]?: Call["type"] | "direct" }): T {
    const methods = Object.entries(types).map(([method, type]) => {
      const direct = (...args: unknown[]) => target[method](...args);
      const name = `${label}.${method}`;
      const remote = (...args: unknown[]) => this.call({ name, subject: args[0], type } as Call, () => direct(...args));
      return [method, type === "direct" ? direct : remote];
    });
    return Object.fromEntries(methods);
  }

  /** A listener that a stand-in may call at any time. */
  listener<T>(onEvent: (value: T) => void): (value: T) => void {
    return (value) => void (this.#alive && this.after(1, () => onEvent(value)));
  }

  /** An API server as this process sees it. */
  reach(api: MemoryApi, isUp = () => true): Api {
    const ifUp =
      <T>(perform: () => Promise<T>) =>
      () =>
        isUp() ? perform() : Promise.reject(new Error("connection refused"));
    const read = <T>(verb: string, perform: () => Promise<T>) =>
      this.call({ name: `api.${verb}`, type: "read" }, ifUp(perform));
    const write = <T>(verb: string, kind: Kind<KubeObject>, subject: unknown, perform: () => Promise<T>) =>
      this.call(
        { name: `api.${verb}`, subject, type: kind === Leases || kind === Events ? "chore" : "effect" },
        ifUp(perform),
      );
    return {
      get: (kind, key) => read("get", () => api.get(kind, key)),
      list: (kind, scope) => read("list", () => api.list(kind, scope)),
      watch: (...args) => (isUp() ? this.#watch(api, ...args) : read("watch", async () => {})),
      create: (kind, draft) => write("create", kind, draft, () => api.create(kind, draft)),
      patch: (kind, key, patch) => write("patch", kind, key, () => api.patch(kind, key, patch)),
      replaceStatus: (kind, object) => write("replaceStatus", kind, object, () => api.replaceStatus(kind, object)),
      delete: (kind, object) => write("delete", kind, object, () => api.delete(kind, object)),
    };
  }

  /** Events come in order, however late. A watch that drops one delivers no more, and is found to have stalled. */
  readonly #watch = (api: MemoryApi, ...[kind, scope, since, onEvent, signal]: Parameters<Api["watch"]>) =>
    new Promise<void>((resolve, reject) => {
      const [actor, world] = [this.#actor, this.#world];
      if (!this.#alive) return;
      const backlog: { lagMs: number; deliver(): void }[] = [];
      let stalled = false;
      const pump = () => {
        backlog.shift()?.deliver();
        if (backlog[0]) this.after(backlog[0].lagMs, pump);
      };
      const send = (lagMs: number, deliver: () => void) => {
        if (backlog.push({ lagMs, deliver }) === 1) this.after(lagMs, pump);
      };
      const unsubscribe = api.subscribe(kind, scope, since, (event) => {
        stalled ||= actor.suffers("dropped event");
        const lagMs = !stalled && actor.suffers("stale read") ? world.random.span(20_000) : world.latencyMs();
        if (stalled || lagMs > 1000) world.disturb(stalled ? STALL_MS : lagMs);
        if (!stalled) send(lagMs, () => signal.aborted || onEvent(event));
      });
      this.#endings.add(unsubscribe);
      this.after(WATCH_MS, () => {
        unsubscribe();
        this.#endings.delete(unsubscribe);
        if (stalled) send(STALL_MS - WATCH_MS, () => reject(new Error("the watch stalled")));
        else send(0, resolve);
      });
    });
}
