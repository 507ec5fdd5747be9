import type { Runs } from "../../../src/agent/controllers/microvm/run/runs.ts";
import { runID, runOfUnit, vmmUnit } from "../../../src/api/host-names.ts";
import type { MicroVM } from "../../../src/api/v1alpha1/microvm.ts";
import type { Identity } from "../../../src/supervisor/supervisor.ts";
import type { Clock } from "../../../src/system/clock.ts";
import type { RunPlan } from "../../../src/vmm/run-plan.ts";
import { type MemorySupervisor, PROGRAMS } from "./supervisor.ts";

const MONITOR_MS = 20;
const BOOT_MS = 1200;
const SHUTDOWN_MS = 300;

/** One VMM process and what runs in it. It stays on record after it has ended. */
export interface Guest {
  unit: string;
  identity: Identity;
  microVM: MicroVM;
  plan: RunPlan;
  state: "launching" | "booting" | "up" | "off";
  /** Why it does not run, in a migration. */
  held?: "receiving" | "paused";
  refused?: boolean;
  ignoresPower?: boolean;
}

/** Run folders, and imaginary guests in the supervisor's VMM units. */
export class MemoryRuns implements Omit<Runs, "save" | "send" | "withdraw" | "accept" | "takeOver"> {
  /** Hears when a guest begins to run, or goes on after being held. */
  onRunning: (guest: Guest) => void = () => {};
  readonly folders = new Map<string, { plan: RunPlan; microVM: MicroVM; guest?: Guest }>();
  readonly guests: Guest[] = [];
  readonly #watchers: ((id: string) => void)[] = [];
  readonly #removalListeners: ((plan: RunPlan) => void)[] = [];
  readonly #clock: Clock;
  readonly #supervisor: MemorySupervisor;
  readonly #prefix: string;

  constructor(clock: Clock, supervisor: MemorySupervisor, prefix: string) {
    this.#clock = clock;
    this.#supervisor = supervisor;
    this.#prefix = prefix;
  }

  lives(guest: Guest): boolean {
    return this.#supervisor.living(guest.unit) === guest.identity;
  }

  /** Why a unit can't start, if it is a VMM's and its folder is missing. */
  blocker(unit: string): string | undefined {
    const id = runOfUnit(this.#prefix, unit);
    return id === undefined || this.folders.has(id) ? undefined : `the folder of run ${id} is missing`;
  }

  /** Boots a guest in a process that has just begun, if that is a VMM. As in vmm.pl, a folder's guest runs only the first time. */
  boot(unit: string, identity: Identity): Guest | undefined {
    const folder = this.folders.get(runOfUnit(this.#prefix, unit) ?? "");
    if (!folder) return undefined;
    const guest: Guest = { unit, identity, microVM: folder.microVM, plan: folder.plan, state: "launching" };
    guest.refused = folder.guest !== undefined;
    folder.guest = guest;
    this.guests.push(guest);
    if (folder.microVM.spec.incoming) guest.held = "receiving";
    else if (!guest.refused) this.onRunning(guest);
    this.#clock.after(MONITOR_MS, () => {
      guest.state = folder.microVM.spec.incoming ? "up" : "booting";
    });
    this.#clock.after(BOOT_MS, () => {
      if (!this.lives(guest)) return;
      guest.state = "up";
      this.notify(guest.plan.id);
    });
    return guest;
  }

  notify(id: string): void {
    for (const watcher of this.#watchers) watcher(id);
  }

  release(guest: Guest): void {
    if (guest.held === "receiving") throw new Error("the guest has not arrived");
    if (!guest.held) return;
    guest.held = undefined;
    this.onRunning(guest);
    this.notify(guest.plan.id);
  }

  powerOff(guest: Guest): void {
    if (!this.lives(guest)) return;
    guest.state = "off";
    this.#supervisor.end(guest.unit, { cause: "exited", code: 0 });
  }

  async plans() {
    return [...this.folders.values()].map(({ plan }) => plan);
  }

  async plan(id: string) {
    return this.folders.get(id)?.plan;
  }

  async list() {
    return [...this.folders.keys()];
  }

  async prepare(microVM: MicroVM, _secret: unknown, slot: number) {
    const id = runID(microVM);
    const { vmm, disks, stopGraceSeconds } = microVM.spec;
    const plan: RunPlan = {
      version: 1,
      id,
      microVM: microVM.metadata.name,
      bootID: this.#clock.bootID(),
      slot,
      vmm,
      stopGraceSeconds,
      accelerator: "tcg",
      disks: disks.map(({ name }) => name),
      ip: "10.0.2.15",
      sshPort: 2200 + slot,
      ports: [],
      process: { exec: PROGRAMS.vmm, unit: vmmUnit(this.#prefix, id), stop: { graceSeconds: 2 } },
    };
    this.folders.set(id, { plan, microVM });
    return plan;
  }

  async observe(id: string): ReturnType<Runs["observe"]> {
    const guest = this.folders.get(id)?.guest;
    if (!guest || !this.lives(guest) || guest.state === "launching") return { vmm: "silent", cause: "no monitor" };
    return { vmm: guest.held ?? "running", ssh: guest.state === "up" };
  }

  async exitReason(id: string): ReturnType<Runs["farewell"]> {
    return { cleanExit: this.folders.get(id)?.guest?.state === "off" ? "poweroff" : "stopped", words: "" };
  }

  async pressPower(id: string) {
    const guest = this.folders.get(id)?.guest;
    if (guest?.state === "up" && !guest.ignoresPower && !guest.held)
      this.#clock.after(SHUTDOWN_MS, () => this.powerOff(guest));
  }

  async resume() {}

  async remove(id: string) {
    const plan = this.folders.get(id)?.plan;
    this.folders.delete(id);
    if (plan) for (const listener of this.#removalListeners) listener(plan);
  }

  watch(onChange: (id: string) => void) {
    this.#watchers.push(onChange);
  }

  onRemoved(listener: (plan: RunPlan) => void) {
    this.#removalListeners.push(listener);
  }
}
