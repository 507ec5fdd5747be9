import {
  Disks,
  HostProcesses,
  Leases,
  MicroVMs,
  NodeClaims,
  Rentals,
  Secrets,
  VirtualMachines,
} from "../../src/api/kinds.ts";
import { controllerOf, isDeleting } from "../../src/api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../src/api/names.ts";
import type { Actor, Spell } from "./actor.ts";
import { signalled } from "./stand-ins/supervisor.ts";
import type { World } from "./world.ts";

const HOUR_MS = 3_600_000;

/** Strikes just after an effect of `actor`, or a while later. It counts itself only if it found something to hit. */
type Fault = (world: World, actor: Actor) => void;

/** For a while, some or all of one process's calls or events suffer. At times every process's do, as in an outage. */
function spell(name: Spell): Fault {
  return (world, actor) => {
    const { random, timeline } = world;
    const ms = 50 + random.span(45_000);
    const cast = { until: timeline.now + ms, chance: random.pick([0.1, 0.4, 1]) };
    for (const victim of random.chance(0.4) ? world.actors : [actor]) victim.spells.set(name, cast);
    world.disturb(ms);
  };
}

export function crash(world: World, actor: Actor): void {
  if (!actor.life) return;
  world.count("crash", actor.name);
  actor.restart(world.random.span(world.random.chance(0.2) ? 60_000 : 1000));
}

function pause(world: World, actor: Actor, name: string): void {
  const ms = world.random.between(1000, 60_000);
  world.count(name, `${actor.name} for ${ms} ms`);
  actor.pausedUntil = world.timeline.now + ms;
  world.disturb(ms);
}

export const FAULTS = {
  /** Kills a process now, and again after every Nth effect for a few times. */
  crash(world, first) {
    const every = world.random.between(1, 12);
    let left = world.random.between(0, 5) * every;
    crash(world, first);
    world.events.on("effect", (_call, actor) => left > 0 && --left % every === 0 && crash(world, actor));
  },

  "stale read": spell("stale read"),
  "dropped event": spell("dropped event"),
  "lost reply": spell("lost reply"),
  "failed call": spell("failed call"),

  /** Removes something that hearth made, or a VM that is on its way out, in spite of its finalizers. */
  "forced deletion"(world) {
    const { api } = world;
    // The one that matters most would otherwise seldom be drawn.
    const inhabited = world.livingGuests().flatMap(({ microVM }) => api.peek(MicroVMs, microVM.metadata) ?? []);
    const any = [
      ...api.all(MicroVMs),
      ...api.all(HostProcesses).filter((process) => controllerOf(process, MicroVMs) || isDeleting(process)),
      // A Released claim has lost its vault role, and a Node with no role is deliberately left to a person.
      ...api.all(NodeClaims).filter(({ status }) => status?.phase !== "Released"),
      ...api.all(Rentals),
      ...api.all(Secrets).filter((secret) => controllerOf(secret, MicroVMs)),
      ...api.all(Disks).filter((disk) => disk.spec.volume),
      ...api.all(VirtualMachines).filter(isDeleting),
    ];
    const victim = world.random.pick(inhabited.length > 0 && world.random.chance(0.4) ? inhabited : any);
    if (!victim) return;
    world.count("forced deletion", `${victim.kind} ${victim.metadata.name}`);
    world.doomed.add(victim.kind === Disks.kind ? victim.metadata.name : victim.metadata.uid);
    api.force(victim);
    world.disturb(0);
  },

  "clock jump"(world, actor) {
    actor.clock.skewMs = world.random.pick([-1, 1]) * world.random.span(1000) * HOUR_MS;
    world.count("clock jump", `${actor.name} by ${actor.clock.skewMs / HOUR_MS} h`);
  },

  /** Freezes the leader, often past its term, with whatever writes it was about to send. */
  "paused leader"(world) {
    const lease = world.api.all(Leases).find(({ metadata }) => metadata.namespace === SYSTEM_NAMESPACE);
    const leader = world.managers.find(({ name, life }) => life && name === lease?.spec.holderIdentity);
    if (leader) pause(world, leader, "paused leader");
  },

  "paused agent"(world) {
    const { agent } = world.random.pick(world.hosts);
    if (agent.life) pause(world, agent, "paused agent");
  },

  /** A VMM that hearth has identified dies, and someone starts its unit again under the very same pid. */
  "pid reuse"(world) {
    const api = world.api;
    const host = world.random.pick(world.hosts);
    const identified = host
      .livingGuests()
      .filter(({ microVM }) => api.peek(MicroVMs, microVM.metadata)?.status?.runtime);
    const guest = world.random.pick(identified);
    const spec = guest && host.supervisor.entries.get(guest.unit)?.spec;
    if (!spec || host.supervisor.peek(guest.unit).state !== "running") return;
    world.count("pid reuse", `${guest.identity.pid} of ${guest.unit}`);
    world.doomed.add(guest.microVM.metadata.uid);
    host.supervisor.end(guest.unit, signalled("SIGKILL"));
    host.supervisor.nextPid = guest.identity.pid;
    void host.supervisor.start({ ...spec, description: IMPOSTOR });
    world.disturb(0);
  },

  "host reboot"(world) {
    const host = world.random.pick(world.hosts);
    world.count("host reboot", host.name);
    host.reboot(world.random.span(60_000));
  },
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof FAULTS;
export const FAULT_NAMES = Object.keys(FAULTS) as FaultName[];

/** The description of a unit that hearth did not start. */
export const IMPOSTOR = "an impostor";

export function afterEffect(world: World, nth: number, strike: (actor: Actor) => void): void {
  world.events.on("effect", (_call, actor) => world.effects === nth && strike(actor));
}

/** Arms up to six faults. They follow effects and not the clock, so they fall where the work is. */
export function armFaults(world: World, allowed: FaultName[], effects: number): void {
  const { random, timeline } = world;
  for (let left = random.between(1, 6); left > 0; left--) {
    const fault = FAULTS[random.pick(allowed)];
    afterEffect(world, random.between(1, effects), (actor) => {
      if (random.chance(0.5)) fault(world, actor);
      else timeline.after(random.span(random.chance(0.3) ? 15_000 : 30), () => fault(world, actor));
    });
  }
}
