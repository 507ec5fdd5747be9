// What this process holds of one running VMM. It ends with the process, so nothing may rest on it that a later agent needs.

import type { LivePart } from "../../../../api/live-settings.ts";
import type { ExitCodes } from "../../../../api/v1alpha1/guest.ts";
import type { GuestControl } from "../../../../guest/agent/control.ts";
import { oneAtATime } from "../../../../system/serial.ts";
import type { VmmSession } from "../../../../vmm/driver.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import type { RunEnvironment, SshProbeOptions } from "./environment.ts";

export interface SenderState {
  stage: "Sending" | "Sent" | "Failed" | "Withdrawn";
  message?: string;
}

export interface Sender {
  state: SenderState;
  /** Resolves once it asks nothing more of the VMM. */
  end(): Promise<void>;
}

/** Why a part of the spec is not in force yet. */
export interface Setback {
  /** That of the part, as it was tried. */
  digest: string;
  message: string;
  /** On the host's boot clock. */
  atMs: number;
  /** Otherwise it is under way. */
  isFailure: boolean;
}

export class Attachment {
  readonly environment: RunEnvironment;
  plan: RunPlan;
  readonly session: VmmSession;
  readonly guest: GuestControl;
  /** Tells the controller that the run may look different now. */
  readonly notify: () => void;
  /** Aborts once the guest is asked to stop, or has gone. That ends its saves. */
  readonly stopping = new AbortController();
  /** Runs saves one at a time. */
  readonly serially = oneAtATime();
  savesBegun = 0;
  savesEnded = 0;
  sender?: Sender;
  takingOver?: Promise<void>;
  endingSave?: Promise<void>;
  /** Undefined until the first try has ended. */
  sshAnswers?: boolean;
  /** How many of its clients' commands, logins and copies are under way. */
  uses = 0;
  /** On the host's boot clock. */
  lastUsedMs: number;
  readonly setbacks: Partial<Record<LivePart, Setback>> = {};
  /** Undefined until the guest has reported. */
  exitCodes?: ExitCodes;
  #following?: AbortController;
  #endProbe?: () => void;
  #warmingUp?: Promise<void>;

  constructor(environment: RunEnvironment, plan: RunPlan, notify: () => void) {
    this.environment = environment;
    this.plan = plan;
    this.notify = notify;
    this.lastUsedMs = environment.clock.uptimeMs();
    const vmm = { folder: environment.folders.pathOf(plan.id), id: plan.id, accelerator: plan.accelerator };
    this.session = environment.drivers[plan.vmm].attach(vmm, (event) => {
      if (event === "reset") {
        this.guest.disconnect();
        this.probeSsh({ atOnce: true });
        this.sshAnswers = false;
        this.#stopFollowing();
        this.exitCodes &&= {};
      }
      notify();
    });
    this.guest = environment.controlGuest(plan, vmm.folder, this.session);
  }

  get isSaving(): boolean {
    return this.savesBegun > this.savesEnded;
  }

  get hasProbed(): boolean {
    return this.#endProbe !== undefined;
  }

  async updatePlan(changes: Partial<RunPlan>): Promise<void> {
    await this.environment.folders.updatePlan(this.plan.id, changes);
    this.plan = { ...this.plan, ...changes };
  }

  /** The first report of each status stands until the guest reboots, so a guest can't cause writes at will. */
  #followExitCodes(): void {
    const { reports = [] } = this.plan;
    if (this.#following || reports.length === 0) return;
    const following = new AbortController();
    this.#following = following;
    this.guest.followExitCodes((reported) => {
      const codes = { ...reported, ...this.exitCodes };
      this.exitCodes = codes;
      if (reports.every((name) => name in codes)) following.abort();
      this.notify();
    }, following.signal);
  }

  #stopFollowing(): void {
    this.#following?.abort();
    this.#following = undefined;
  }

  /** Starts its idle time again. */
  touch(): void {
    this.lastUsedMs = this.environment.clock.uptimeMs();
  }

  /** Forgets whether SSH answers, and finds out again. */
  probeSsh(options: SshProbeOptions): void {
    this.#endProbe?.();
    this.sshAnswers = undefined;
    const servesSsh = async (): Promise<boolean> => {
      const serves = await this.guest.servesSsh();
      if (serves) await this.#warmUpIfPooled();
      return serves;
    };
    this.#endProbe = this.environment.network.probeSsh(this.plan, { ...options, servesSsh }, (answers) => {
      if (answers === this.sshAnswers) return;
      this.sshAnswers = answers;
      if (answers) this.#followExitCodes();
      this.touch();
      this.notify();
    });
  }

  /**
   * Nobody waits for a guest in a Pool yet, so it becomes Ready a little later, and its claim is quicker. This happens
   * once, before any handover, since it would otherwise undo the claimer's settings.
   */
  #warmUpIfPooled(): Promise<void> {
    const warmUp = (isPooled: boolean): Promise<void> | undefined => (isPooled ? this.guest.warmUp() : undefined);
    this.#warmingUp ??= this.environment.folders.hasMarker(this.plan.id, "pooled").then(warmUp, () => {});
    return this.#warmingUp;
  }

  close(): void {
    this.stopping.abort(new Error("the VM has stopped"));
    this.#endProbe?.();
    this.#stopFollowing();
    void this.sender?.end();
    this.guest.disconnect();
    this.session.close();
  }
}
