import { startAgent } from "../../src/agent/agent.ts";
import type { Machine } from "../../src/agent/context.ts";
import { createRuns } from "../../src/agent/controllers/microvm/run/runs.ts";
import { diskID } from "../../src/api/host-names.ts";
import { hostNamespace } from "../../src/api/names.ts";
import type { DiskRecord } from "../../src/image/disk-record.ts";
import { Actor, type Life } from "./actor.ts";
import { memoryDiskStore, memoryFabric, memoryLauncher } from "./stand-ins/files.ts";
import { type Guest, MemoryRuns } from "./stand-ins/runs.ts";
import { MemorySupervisor } from "./stand-ins/supervisor.ts";
import { memoryRunEnvironment } from "./stand-ins/vmm.ts";
import { SteppedClock } from "./timeline.ts";
import type { World } from "./world.ts";

export const PREFIX = "hearth-sim-";

/** A machine with an agent: all that lasts when the agent dies. */
export class SimulatedHost {
  readonly name: string;
  readonly namespace: string;
  readonly clock: SteppedClock;
  readonly supervisor: MemorySupervisor;
  readonly runs: MemoryRuns;
  readonly disks = new Map<string, DiskRecord>();
  /** By a disk's name: which of the writes to it this host's copy has last. */
  readonly data = new Map<string, number>();
  readonly processFolders = new Set<string>();
  readonly networks = new Set<string>();
  readonly agent: Actor;
  readonly #world: World;
  #gauges = { shuttingDown: false, spaceLow: false };
  #onGauges: (() => void)[] = [];

  constructor(world: World, name: string) {
    this.#world = world;
    this.name = name;
    this.namespace = hostNamespace(name);
    this.clock = new SteppedClock(world.timeline, name, 30_000);
    this.supervisor = new MemorySupervisor(this.clock, PREFIX);
    this.runs = new MemoryRuns(this.clock, this.supervisor, PREFIX);
    this.supervisor.blocker = (spec) => this.runs.blocker(spec.name);
    this.supervisor.onSpawn = (spec, identity) =>
      world.events.emit("spawn", spec, this.runs.boot(spec.name, identity), this);
    this.runs.onRunning = (guest) => world.events.emit("running", guest, this);
    this.runs.onCopied = (guest) => world.events.emit("copied", guest, this);
    this.agent = new Actor(world, `agent ${name}`, this.clock, (life) => startAgent(life.runtime, this.#machine(life)));
  }

  livingGuests(): Guest[] {
    return this.runs.guests.filter((guest) => this.runs.lives(guest));
  }

  copyData(disk: string, from: SimulatedHost): void {
    if (!from.disks.has(diskID(disk))) throw new Error(`host ${from.name} has no such disk`);
    this.data.set(disk, from.data.get(disk) ?? 0);
  }

  setGauges(changes: { shuttingDown?: boolean; spaceLow?: boolean }): void {
    this.#gauges = { ...this.#gauges, ...changes };
    for (const listener of this.#onGauges) listener();
  }

  #onRolledBack(disk: string): void {
    this.runs.markRootAsUnused(disk);
    this.#world.events.emit("rolledBack", disk, this);
  }

  /** A power cut. Every process of hearth on this machine comes back a while later. */
  reboot(downMs: number): void {
    this.supervisor.reboot();
    this.clock.reboot();
    for (const actor of this.#world.actors) {
      if (actor.clock === this.clock) actor.restart(downMs + this.#world.random.span(2000));
    }
  }

  #machine(life: Life): Machine {
    const { supervisor } = this;
    const read = "read";
    const effect = "effect";
    const direct = "direct";
    const fetch = (disk: string, from: string) => {
      const source = this.#world.hosts.find(({ name }) => name === from);
      if (source.livingGuests().some(({ plan }) => plan.disks.includes(disk))) throw new Error("a guest has it open");
      this.copyData(disk, source);
    };
    return {
      hostName: this.name,
      unitPrefix: PREFIX,
      facts: {
        address: `192.0.2.${this.#world.hosts.indexOf(this) + 1}`,
        bridged: true,
        layeredDisks: true,
        streamPort: 7000,
        architecture: "x86_64",
        accelerator: "tcg",
        vmms: ["qemu"],
        platform: {
          qemu: "9.0.0",
          pcMachine: "q35",
          accelerator: "tcg",
          cpuVendor: "none",
          cpuFeatures: "",
          hotplug: true,
        },
        capacity: { cpus: 4, memory: "4Gi" },
      },
      supervisor: {
        ...life.connect("supervisor", supervisor, { inspect: read, list: read, start: effect, stop: effect }),
        ...life.connect("supervisor", supervisor, { remove: effect }),
        backend: supervisor.backend,
        watch: (onChange) => supervisor.watch(this.#unitListener(life, onChange)),
      },
      runs: createRuns(memoryRunEnvironment(this.#world, this, life)),
      launcher: life.connect("launcher", memoryLauncher(this.processFolders, life.runtime.clock), {
        prepare: "chore",
        remove: effect,
        check: read,
        list: read,
        collectAssets: direct,
      }),
      diskStore: life.connect(
        "diskStore",
        memoryDiskStore(this.disks, fetch, (disk) => this.#onRolledBack(disk)),
        {
          rollBack: effect,
          createFolder: effect,
          receiveFolder: effect,
          saveSnapshot: effect,
          receiveSnapshot: effect,
          createVolume: effect,
          receiveVolume: effect,
          importImage: effect,
          grow: effect,
          remove: effect,
          read,
          inspect: read,
          list: read,
          collectImages: direct,
        },
      ),
      fabric: life.connect("fabric", memoryFabric(this.networks), {
        idOf: direct,
        list: read,
        remove: effect,
        wire: "chore",
        setNames: "chore",
      }),
      gauges: {
        read: async () => this.#gauges,
        describeSpace: async () => "all other files (1Gi)",
        watch: (onChange) => void this.#onGauges.push(life.listener<void>(onChange)),
      },
    };
  }

  /** A supervisor that has missed an event says, once it knows, that anything may have changed. */
  #unitListener(life: Life, onChange: (unit: string | undefined) => void) {
    const deliver = life.listener(onChange);
    return (unit: string | undefined) => {
      if (this.agent.life !== life) return;
      if (this.agent.suffers("dropped event")) life.after(this.#world.random.span(10_000), () => onChange(undefined));
      else deliver(unit);
    };
  }
}
