import { EventEmitter } from "node:events";
import { Hosts, MachineImages } from "../../src/api/kinds.ts";
import { STARTER_IMAGE } from "../../src/api/names.ts";
import type { Cluster } from "../../src/api/v1alpha1/cluster.ts";
import { startManager } from "../../src/manager/manager.ts";
import type { UnitSpec } from "../../src/supervisor/supervisor.ts";
import { Actor, type Call } from "./actor.ts";
import { SimulatedHost } from "./host.ts";
import { Random } from "./random.ts";
import { type Change, MemoryApi } from "./stand-ins/api.ts";
import { memoryOutside } from "./stand-ins/outside.ts";
import type { Guest } from "./stand-ins/runs.ts";
import { SimulatedTenant } from "./stand-ins/tenant.ts";
import { SteppedClock, Timeline } from "./timeline.ts";

const DAY_MS = 86_400_000;

interface WorldEvents {
  /** An object changed, whoever changed it. */
  change: [Change];
  /** One of hearth's processes is about to have an effect. */
  intent: [Call, Actor];
  /** It has had one, and does not know yet. */
  effect: [Call, Actor];
  spawn: [UnitSpec, Guest | undefined, SimulatedHost];
  /** A guest runs, and so writes its disks. */
  running: [Guest, SimulatedHost];
  /** A Disk's data has been replaced by a Snapshot's. */
  rolledBack: [string, SimulatedHost];
  /** A running VMM's root disk is copied for a snapshot. */
  copied: [Guest | undefined, SimulatedHost];
}

export type Trace = (who: string, what: string) => void;

/** An API server, one or two hosts, and two managers: one on the first host, and one on a machine that has been up for a day. */
export class World {
  readonly timeline = new Timeline();
  readonly events = new EventEmitter<WorldEvents>();
  readonly random: Random;
  readonly api: MemoryApi;
  readonly hosts: SimulatedHost[];
  readonly host: SimulatedHost;
  readonly managers: Actor[];
  readonly actors: Actor[];
  readonly trace?: Trace;
  readonly struck = new Map<string, number>();
  /** What someone other than hearth has done away with: Disks by name, and all else by UID. */
  readonly doomed = new Set<string>();
  /** The buyers' namespaces whose provider can't be reached. */
  readonly cutOff = new Set<string>();
  readonly tenants = new Map<string, SimulatedTenant>();
  effects = 0;
  /** When the last effect was, or the last disturbance will be over. */
  busyUntil = 0;
  violation?: string;

  constructor(seed: number, trace?: Trace, hosts = 1) {
    this.random = new Random(seed);
    this.trace = trace && ((who, what) => trace(`${(this.timeline.now / 1000).toFixed(3).padStart(8)} ${who}`, what));
    this.api = new MemoryApi(new SteppedClock(this.timeline), () => this.random.span(5000));
    this.api.onChange = (change) => this.events.emit("change", change);
    this.events.setMaxListeners(0);
    this.hosts = ["local", "other"].slice(0, hosts).map((name) => new SimulatedHost(this, name));
    this.host = this.hosts[0];
    this.managers = [this.host.clock, new SteppedClock(this.timeline, "remote", DAY_MS)].map((clock, index) => {
      const name = `manager ${index + 1}`;
      return new Actor(this, name, clock, (life) => startManager(life.runtime, name, memoryOutside(this, life)));
    });
    this.actors = [...this.hosts.map(({ agent }) => agent), ...this.managers];
  }

  async start(): Promise<void> {
    for (const { name } of this.hosts) await this.api.create(Hosts, { metadata: { name } });
    await this.api.create(MachineImages, {
      metadata: { name: STARTER_IMAGE },
      spec: { builtin: "starter", hostName: this.host.name },
    });
    for (const actor of this.actors) actor.restart(this.random.span(50));
  }

  tenantOf(cluster: Cluster): SimulatedTenant {
    const { uid } = cluster.metadata;
    if (!this.tenants.has(uid)) this.tenants.set(uid, new SimulatedTenant(this, cluster));
    return this.tenants.get(uid);
  }

  livingGuests(): Guest[] {
    return this.hosts.flatMap((host) => host.livingGuests());
  }

  /** How long one leg of a call takes. */
  latencyMs(): number {
    return this.random.span(this.random.chance(0.03) ? 500 : 8);
  }

  noteEffect(call: Call, actor: Actor): void {
    this.effects++;
    this.disturb(0);
    this.events.emit("effect", call, actor);
  }

  /** Says that the world can't be called quiet for `ms` yet. */
  disturb(ms: number): void {
    this.busyUntil = Math.max(this.busyUntil, this.timeline.now + ms);
  }

  count(fault: string, detail: string): void {
    this.struck.set(fault, (this.struck.get(fault) ?? 0) + 1);
    this.trace?.("FAULT", `${fault}: ${detail}`);
  }

  violate(what: string): void {
    this.violation ??= what;
    this.trace?.("VIOLATION", what);
  }
}
