import type { RunFolders, RunMarker, SavedGuest } from "../../../src/agent/controllers/microvm/run/environment.ts";
import { asItWasSaved, initiallyInForce } from "../../../src/agent/controllers/microvm/run/in-force.ts";
import { runID, runOfUnit, vmmUnit } from "../../../src/api/host-names.ts";
import type { Secret } from "../../../src/api/kinds.ts";
import { RUN_SECRET } from "../../../src/api/names.ts";
import type { MicroVM } from "../../../src/api/v1alpha1/microvm.ts";
import type { Identity } from "../../../src/supervisor/supervisor.ts";
import type { Clock } from "../../../src/system/clock.ts";
import type { RunPlan } from "../../../src/vmm/run-plan.ts";
import { type MemorySupervisor, PROGRAMS } from "./supervisor.ts";

const MONITOR_MS = 20;
const BOOT_MS = 1200;

/** One VMM process and what runs in it. It stays on record after it has ended. */
export interface Guest {
  unit: string;
  identity: Identity;
  microVM: MicroVM;
  plan: RunPlan;
  state: "launching" | "booting" | "up" | "off";
  /** Why it does not run, in a migration, a save or a restore. */
  held?: "receiving" | "paused";
  refused?: boolean;
  /** Its agent has frozen its processes or its root. */
  isFrozen?: boolean;
  ignoresPower?: boolean;
  /** It was restored, and still takes itself for its source. */
  isCopy?: boolean;
  /** The Disk at each index of its VMM's drives, once those have changed. `plan.disks` follows it. */
  drives?: Map<number, string>;
  /** The name that a claim has given it. */
  hostname?: string;
  /** Stands for what is in its memory. It is the same after a resume, and new after a boot. */
  memory: object;
  /** Its pause is committed, so its VMM is to end. */
  isSaved?: boolean;
}

/** Run folders, and imaginary guests in the supervisor's VMM units. */
export class MemoryRuns implements RunFolders {
  /** Hears when a guest begins to run, or goes on after being held. */
  onRunning: (guest: Guest) => void = () => {};
  /** Hears when a guest's root is copied for a snapshot. */
  onCopied: (guest: Guest | undefined) => void = () => {};
  readonly folders = new Map<
    string,
    { plan: RunPlan; microVM: MicroVM; markers: Set<RunMarker>; guest?: Guest; saved?: SavedGuest & { memory: object } }
  >();
  readonly guests: Guest[] = [];
  readonly #usedRoots = new Set<string>();
  readonly #watchers = new Set<(id: string) => void>();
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

  /** Boots a guest in a process that has just begun, if that is a VMM. As with the real launcher, a folder's guest runs only the first time. */
  boot(unit: string, identity: Identity): Guest | undefined {
    const folder = this.folders.get(runOfUnit(this.#prefix, unit) ?? "");
    if (!folder) return undefined;
    const { microVM, plan } = folder;
    const guest: Guest = {
      unit,
      identity,
      microVM,
      plan,
      state: "launching",
      memory: folder.saved?.memory ?? {},
      isCopy: plan.restored && !plan.resumes,
      isFrozen: plan.restored,
    };
    guest.refused = folder.guest !== undefined;
    folder.guest = guest;
    folder.markers.add("booted");
    this.guests.push(guest);
    const arrivesRunning = microVM.spec.incoming || plan.restored;
    if (arrivesRunning) guest.held = "receiving";
    else if (!guest.refused) this.onRunning(guest);
    this.#clock.after(MONITOR_MS, () => {
      guest.state = arrivesRunning ? "up" : "booting";
    });
    this.#clock.after(BOOT_MS, () => {
      if (!this.lives(guest)) return;
      guest.state = "up";
      this.notify(plan.id);
    });
    return guest;
  }

  /** Reports each change in a guest, until the returned function is called. */
  watch(onChange: (id: string) => void): () => void {
    this.#watchers.add(onChange);
    return () => this.#watchers.delete(onChange);
  }

  notify(id: string): void {
    for (const watcher of this.#watchers) watcher(id);
  }

  hold(guest: Guest): void {
    guest.held = "paused";
    this.notify(guest.plan.id);
  }

  release(guest: Guest): void {
    if (guest.held === "receiving") throw new Error("the guest has not arrived");
    if (!guest.held) return;
    guest.held = undefined;
    if (!guest.refused) this.onRunning(guest);
    this.notify(guest.plan.id);
  }

  powerOff(guest: Guest): void {
    if (!this.lives(guest)) return;
    guest.state = "off";
    this.#supervisor.end(guest.unit, { cause: "exited", code: 0 });
  }

  pathOf(id: string) {
    return id;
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

  async prepare(declared: MicroVM, secret: Secret, slot: number) {
    const id = runID(declared);
    const { saved, markers: earlier, plan: before } = this.folders.get(id) ?? {};
    const microVM = saved ? asItWasSaved(declared, before) : declared;
    const { vmm, disks, stopGraceSeconds, restore, incoming } = microVM.spec;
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
      restored: saved !== undefined || (restore !== undefined && !incoming && !this.#usedRoots.has(disks[0].name)),
      resumes: saved?.id,
      policy: { egress: microVM.spec.egress, allow: microVM.spec.allow },
      reports: secret.data?.[RUN_SECRET.userData] ? ["userData"] : [],
      inForce: saved ? before.inForce : initiallyInForce(microVM.spec, { hasForwarder: true }),
      ip: "10.0.2.15",
      sshPort: 2200 + slot,
      ports: (microVM.spec.ports ?? []).map((port) => ({ host: 8000 + slot, ...port })),
      process: {
        exec: PROGRAMS.vmm,
        unit: vmmUnit(this.#prefix, id),
        stop: { graceSeconds: 2 },
        restartKey: saved?.id,
      },
    };
    const markers = new Set<RunMarker>([...(earlier ?? [])].filter((marker) => marker === "wanted"));
    if (saved) markers.add("resuming");
    if (microVM.spec.pooled) markers.add("pooled");
    this.folders.set(id, { plan, microVM, markers, saved });
    return plan;
  }

  async remove(id: string) {
    this.folders.delete(id);
  }

  async hasMarker(id: string, marker: RunMarker) {
    return marker === "held/ready" || (this.folders.get(id)?.markers.has(marker) ?? false);
  }

  async addMarker(id: string, marker: RunMarker) {
    this.folders.get(id).markers.add(marker);
  }

  async removeMarker(id: string, marker: RunMarker) {
    this.folders.get(id)?.markers.delete(marker);
  }

  async markRootAsUsed(plan: RunPlan) {
    this.#usedRoots.add(plan.disks[0]);
  }

  markRootAsUnused(disk: string) {
    this.#usedRoots.delete(disk);
  }

  async saved(id: string) {
    return this.folders.get(id)?.saved;
  }

  async beginPause({ id }: RunPlan) {
    return id;
  }

  async commitPause({ id }: RunPlan, saved: SavedGuest) {
    // A later process in the same folder never had the guest.
    const guest = this.guests.findLast(({ plan, refused }) => plan.id === id && !refused);
    guest.isSaved = true;
    this.folders.get(id).saved = { ...saved, memory: guest.memory };
  }

  async abandonPause() {}

  async discardSaved(id: string) {
    this.folders.get(id).saved = undefined;
  }

  /** As a client of a published port does. */
  connectTo(id: string): void {
    this.folders.get(id)?.markers.add("wanted");
    this.notify(id);
  }

  async portsUse() {
    return undefined;
  }

  async prepareHolder() {
    return { exec: PROGRAMS.sleeps, restartPolicy: "Always" as const };
  }

  async rewriteSettings({ spec }: MicroVM) {
    return Buffer.from(spec.hostname);
  }

  async updatePlan(id: string, changes: Partial<RunPlan>) {
    const folder = this.folders.get(id);
    folder.plan = { ...folder.plan, ...changes };
  }

  async choosePorts({ slot }: RunPlan, wanted) {
    return wanted.map((port) => ({ host: 8000 + slot, ...port }));
  }

  async linkDrive(_plan: RunPlan, { name }) {
    return { file: name };
  }

  async unlinkDrive() {}

  async requireSpace() {}

  async copyDisks(_into: string, [root]: string[]) {
    this.onCopied(this.guests.findLast(({ plan }) => plan.disks[0] === root));
  }

  async lendCopies() {
    return [];
  }

  async sealMemory() {}

  async exitReason(id: string): ReturnType<RunFolders["exitReason"]> {
    return { cleanExit: this.folders.get(id)?.guest?.state === "off" ? "poweroff" : "stopped", words: "" };
  }
}
