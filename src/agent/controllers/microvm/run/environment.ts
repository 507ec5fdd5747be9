// All that the logic of a run touches outside this process. The simulation has a stand-in for each part.

import type { Secret } from "../../../../api/kinds.ts";
import type { EgressPolicy } from "../../../../api/live-settings.ts";
import type { Port, PublishedPort, Vmm } from "../../../../api/v1alpha1/guest.ts";
import type { HostProcessInput } from "../../../../api/v1alpha1/host-process.ts";
import type { MicroVM, Outgoing, RunDisk } from "../../../../api/v1alpha1/microvm.ts";
import type { GuestControl } from "../../../../guest/agent/control.ts";
import type { Clock } from "../../../../system/clock.ts";
import type { Drive, DriveCopy, ExitReason, Sending, VmmDriver, VmmSession } from "../../../../vmm/driver.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";

/** Empty files in a run's folder, which tell a later agent, and the port forwarder, how far an earlier one got. */
export type RunMarker =
  /** A save may have left the guest frozen or paused. */
  | "saving"
  /** The VMM may be copying its disks for a backup. */
  | "copying"
  /** The restored guest has taken its own identity. */
  | "woken"
  /** The guest has yet to go on after a pause. */
  | "resuming"
  /** The guest has yet to be handed to whoever claims it from its Pool. */
  | "pooled"
  /** A client waits for the paused guest. */
  | "wanted"
  /** A VMM has been started in this folder. */
  | "booted"
  /** The published ports stay open without a VMM. */
  | "held/ready";

/** A paused run's guest, which is in files. */
export interface SavedGuest {
  id: string;
  by: "request" | "idle";
}

export interface PortsUse {
  openConnections: number;
  /** On the host's boot clock. */
  lastUsedMs: number;
}

export interface RunFolders {
  plans(): Promise<RunPlan[]>;
  plan(id: string): Promise<RunPlan | undefined>;
  /** The ids that have a folder, whole or not. */
  list(): Promise<string[]>;
  /** Builds the folder afresh around any saved guest. Call it only for a run with no VMM, and for one run at a time. */
  prepare(microVM: MicroVM, secret: Secret, slot: number): Promise<RunPlan>;
  remove(id: string): Promise<void>;
  pathOf(id: string): string;
  hasMarker(id: string, marker: RunMarker): Promise<boolean>;
  addMarker(id: string, marker: RunMarker): Promise<void>;
  removeMarker(id: string, marker: RunMarker): Promise<void>;
  /** Records, with the root disk, that a guest has run on it. Saved memory then no longer matches that disk. */
  markRootAsUsed(plan: RunPlan): Promise<void>;
  /** Rejects unless the folder `into` has space for a snapshot of this run. */
  requireSpace(plan: RunPlan, into: string, options: { disks: string[]; memory: boolean }): Promise<void>;
  /** Copies the own layer of each of these Disks, except those on shared storage. */
  copyDisks(into: string, disks: string[]): Promise<void>;
  /** Makes the files in `into` to which the VMM itself is to copy those on shared storage. */
  lendCopies(plan: RunPlan, into: string, disks: string[]): Promise<DriveCopy[]>;
  takeBackCopies(id: string): Promise<void>;
  /** Makes the memory and device state in `into` read-only, and flushes them. */
  sealMemory(into: string): Promise<void>;
  exitReason(id: string): Promise<ExitReason>;
  saved(id: string): Promise<SavedGuest | undefined>;
  /** Resolves to an empty folder for the guest's memory. Rejects if there is no space for that. */
  beginPause(plan: RunPlan): Promise<string>;
  /** From here on, even after a power cut, the run's guest is the one in that folder. */
  commitPause(plan: RunPlan, saved: SavedGuest): Promise<void>;
  abandonPause(id: string): Promise<void>;
  /** Call it before a resumed guest runs, since the saved one then no longer matches the disks. */
  discardSaved(id: string): Promise<void>;
  /** Reports when the marker "wanted" may have been made. Returns a function that ends the watch. */
  watchWanted(id: string, onChange: () => void): () => void;
  portsUse(id: string): Promise<PortsUse | undefined>;
  /** Resolves to the process that keeps the run's published ports open. */
  prepareHolder(plan: RunPlan): Promise<HostProcessInput>;
  /** Rewrites the settings disk of a running guest. Resolves to the same settings as an archive. */
  rewriteSettings(microVM: MicroVM, secret: Secret): Promise<Buffer>;
  /** Call it for one run at a time, as for `prepare`. Rejects if a port is taken. */
  choosePorts(plan: RunPlan, wanted: Port[]): Promise<PublishedPort[]>;
  /** Lets the run's VMM open a Disk. */
  linkDrive(plan: RunPlan, disk: RunDisk, index: number): Promise<Drive>;
  unlinkDrive(plan: RunPlan, index: number): Promise<void>;
  /** Records, with the Disk, the size that its VMM has given it. */
  noteGrowth(disk: RunDisk): Promise<void>;
  updatePlan(id: string, changes: Partial<RunPlan>): Promise<void>;
}

export interface SshProbeOptions {
  /** Whether to try now. Otherwise the first try waits for the guest to say on its console that it is ready. */
  atOnce: boolean;
  /** The guest is known to be up, so its console is not read. */
  hasBooted?: boolean;
}

export interface RunNetwork {
  /** Reports each try until SSH answers. Returns a function that ends the probe. */
  probeSsh(
    plan: RunPlan,
    options: SshProbeOptions & Pick<GuestControl, "servesSsh">,
    onResult: (answers: boolean) => void,
  ): () => void;
  /** The address that a guest on a LAN last claimed. */
  claimedAddress(plan: RunPlan): Promise<string | undefined>;
  /** Makes the run's filter and resolver follow the MicroVM's spec. Safe to repeat. */
  changePolicy(id: string, from: EgressPolicy, spec: MicroVM["spec"]): Promise<void>;
  /** Makes the run's forwarder serve the plan's ports. Safe to repeat. */
  publish(plan: RunPlan, spec: MicroVM["spec"]): Promise<void>;
  /** The channels of a live migration. They close when `signal` aborts. */
  relay(plan: RunPlan, outgoing: Outgoing, signal: AbortSignal): Pick<Sending, "open" | "sentBytes">;
}

export interface RunEnvironment {
  clock: Clock;
  drivers: Record<Vmm, VmmDriver>;
  folders: RunFolders;
  network: RunNetwork;
  /** Holds a running VMM's unit to what a guest of this size needs. */
  limitVmm(plan: RunPlan, size: { cpus: number; memoryBytes: number }): Promise<void>;
  controlGuest(plan: RunPlan, folder: string, session: VmmSession): GuestControl;
}
