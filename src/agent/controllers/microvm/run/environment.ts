// All that the logic of a run touches outside this process. The simulation has a stand-in for each part.
import type { Secret } from "../../../../api/kinds.ts";
import type { Vmm } from "../../../../api/v1alpha1/guest.ts";
import type { MicroVM, Outgoing } from "../../../../api/v1alpha1/microvm.ts";
import type { GuestControl } from "../../../../guest/agent/control.ts";
import type { Clock } from "../../../../system/clock.ts";
import type { ExitReason, Sending, VmmDriver, VmmSession } from "../../../../vmm/driver.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";

/**
 * Empty files in a run's folder, which tell a later agent how far an earlier one got.
 * "saving": a save may have left the guest frozen or paused. "woken": the restored guest has taken its own identity.
 */
export type RunMarker = "saving" | "woken";

export interface RunFolders {
  plans(): Promise<RunPlan[]>;
  plan(id: string): Promise<RunPlan | undefined>;
  /** The ids that have a folder, whole or not. */
  list(): Promise<string[]>;
  /** Builds the folder afresh, so call it only for a run that has never started, and for one run at a time. */
  prepare(microVM: MicroVM, secret: Secret, slot: number): Promise<RunPlan>;
  remove(id: string): Promise<void>;
  pathOf(id: string): string;
  hasMarker(id: string, marker: RunMarker): Promise<boolean>;
  addMarker(id: string, marker: RunMarker): Promise<void>;
  removeMarker(id: string, marker: RunMarker): Promise<void>;
  /** Records, with the root disk, that a guest has run on it. Saved memory then no longer matches that disk. */
  markRootAsUsed(plan: RunPlan): Promise<void>;
  /** Rejects unless the folder `into` has space for a snapshot of this run. */
  requireSpace(plan: RunPlan, into: string, options: { memory: boolean }): Promise<void>;
  copyRoot(plan: RunPlan, into: string): Promise<void>;
  /** Makes the memory and device state in `into` read-only, and flushes them. */
  sealMemory(into: string): Promise<void>;
  exitReason(id: string): Promise<ExitReason>;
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
  /** The channels of a live migration. They close when `signal` aborts. */
  relay(plan: RunPlan, outgoing: Outgoing, signal: AbortSignal): Pick<Sending, "open" | "sentBytes">;
}

export interface RunEnvironment {
  clock: Clock;
  drivers: Record<Vmm, VmmDriver>;
  folders: RunFolders;
  network: RunNetwork;
  controlGuest(plan: RunPlan, folder: string, session: VmmSession): GuestControl;
}
