// What this process holds of one running VMM. It ends with the process, so nothing may rest on it that a later agent needs.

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

export class Attachment {
  readonly environment: RunEnvironment;
  readonly plan: RunPlan;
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
    void this.sender?.end();
    this.guest.disconnect();
    this.session.close();
  }
}
