// The runs on this host, by id: what the controllers may read of them, and do to them. It decides nothing.

import type { Socket } from "node:net";
import { runID } from "../../../../api/host-names.ts";
import type { Secret } from "../../../../api/kinds.ts";
import type { LivePart } from "../../../../api/live-settings.ts";
import type { MicroVM, Outgoing } from "../../../../api/v1alpha1/microvm.ts";
import type { Channel as GuestChannel } from "../../../../protocol/guest/channel.ts";
import type { Channel } from "../../../../protocol/peers.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import { Attachment } from "./attachment.ts";
import { applyChange, type Change } from "./changes.ts";
import { handOver } from "./claim.ts";
import { type CopyOptions, copyDrives } from "./copy.ts";
import type { RunEnvironment, RunFolders } from "./environment.ts";
import { identify } from "./identify.ts";
import { type PauseOptions, pause } from "./pause.ts";
import { endAbandonedSave, endCopies, type SaveOptions, save } from "./save.ts";
import { lacksIdentity, type ObservedRun, observeRun } from "./state.ts";
import { accept, send, takeOver, withdraw } from "./transfer.ts";

export interface Runs
  extends Pick<
    RunFolders,
    "plans" | "plan" | "list" | "prepare" | "exitReason" | "saved" | "hasMarker" | "prepareHolder"
  > {
  /** Connects to the VMM and probes the guest's SSH, and changes neither. */
  observe(id: string, options: { wasReady: boolean }): Promise<ObservedRun>;
  isAttached(id: string): boolean;
  /** The channel to its guest's agent. Rejects with NoGuestAgent. */
  guestChannel(id: string): Promise<GuestChannel>;
  /** Keeps the run from counting as idle until `signal` aborts. Resolves when no save is under way. */
  use(id: string, signal: AbortSignal): Promise<void>;
  /** Whether a client waits for its saved guest. From now on `watch` reports when one begins to. */
  isWanted(id: string): Promise<boolean>;
  want(id: string): Promise<void>;
  /** Whether it is a fork that has yet to take its identity. This does not ask the VMM. */
  lacksIdentity(id: string): Promise<boolean>;
  /** Reports when `observe` may have something new to say. */
  watch(onChange: (id: string) => void): void;
  /** Reports a plan whose Disks the run may have let go of, or grown. */
  onReleased(listener: (plan: RunPlan) => void): void;

  /** Gives a fork's VMM the saved guest, and leaves that paused. */
  load(id: string): Promise<void>;
  identify(id: string): Promise<void>;
  resume(id: string): Promise<void>;
  /** A VMM that does not answer is no failure, since it is ended when the grace is over. */
  pressPower(id: string): Promise<void>;
  save(id: string, options: SaveOptions): Promise<void>;
  endAbandonedSave(id: string): Promise<void>;
  /** Whether `copyDrives` works for this run. If not, `save` copies its disks while it is paused. */
  copiesWhileRunning(id: string): Promise<boolean>;
  copyDrives(id: string, options: CopyOptions): Promise<boolean>;
  /** For the copies that an earlier agent began. */
  endCopies(id: string): Promise<void>;
  pause(id: string, options: PauseOptions): Promise<void>;
  changePolicy(id: string, spec: MicroVM["spec"]): Promise<void>;
  /** Does not reject if the change fails. `observe` then says why. */
  change(part: LivePart, change: Change): Promise<void>;
  handOver(microVM: MicroVM, secret: Secret): Promise<void>;
  send(id: string, outgoing: Outgoing): Promise<void>;
  withdraw(id: string): Promise<void>;
  accept(id: string, channel: Channel): Promise<Socket>;
  takeOver(id: string): Promise<void>;
  /** Ends this process's connections to a VMM that has ended, and its work on it. */
  detach(id: string): void;
  remove(id: string): Promise<void>;
}

export function createRuns(environment: RunEnvironment): Runs {
  const { folders, drivers } = environment;
  const attachments = new Map<string, Attachment>();
  const watchers: ((id: string) => void)[] = [];
  const releaseListeners: ((plan: RunPlan) => void)[] = [];

  const wantedWatches = new Map<string, () => void>();
  /** Each run's writes to its root's folder. One that landed after the run had gone could undo a rollback's reset. */
  const rootWrites = new Map<string, Promise<unknown>>();

  function notify(id: string): void {
    for (const watcher of watchers) watcher(id);
  }

  function endWantedWatch(id: string): void {
    wantedWatches.get(id)?.();
    wantedWatches.delete(id);
  }

  function attach(plan: RunPlan): Attachment {
    const attachment = attachments.get(plan.id) ?? new Attachment(environment, plan, () => notify(plan.id));
    attachments.set(plan.id, attachment);
    return attachment;
  }

  async function attachTo(id: string): Promise<Attachment> {
    const plan = await folders.plan(id);
    if (!plan) throw new Error("the VM has stopped");
    return attach(plan);
  }

  /** Until a fork's root is marked, a new run restores the saved memory again. Afterwards it must boot from the disk. */
  async function attachToIdentify(id: string): Promise<Attachment> {
    const attachment = await attachTo(id);
    if (!attachment.plan.resumes) await folders.markRootAsUsed(attachment.plan);
    return attachment;
  }

  function detach(id: string): void {
    attachments.get(id)?.close();
    attachments.delete(id);
  }

  return {
    plans: folders.plans,
    plan: folders.plan,
    list: folders.list,
    prepare(microVM, secret, slot) {
      // An attachment holds the plan that it began with.
      detach(runID(microVM));
      return folders.prepare(microVM, secret, slot);
    },
    saved: folders.saved,
    hasMarker: folders.hasMarker,
    prepareHolder: folders.prepareHolder,
    exitReason: folders.exitReason,
    isAttached: (id) => attachments.has(id),
    watch: (onChange) => void watchers.push(onChange),
    onReleased: (listener) => void releaseListeners.push(listener),

    async lacksIdentity(id) {
      const plan = await folders.plan(id);
      return plan !== undefined && (await lacksIdentity(folders, plan));
    },

    guestChannel: async (id) => (await attachTo(id)).guest.channel(),
    async use(id, signal) {
      // A paused run has no attachment, and its next one begins as just used.
      const attachment = attachments.get(id);
      if (!attachment || signal.aborted) return;
      attachment.uses++;
      signal.addEventListener("abort", () => {
        attachment.uses--;
        attachment.touch();
      });
      await attachment.serially(async () => {});
    },
    isWanted(id) {
      if (!wantedWatches.has(id))
        wantedWatches.set(
          id,
          folders.watchWanted(id, () => notify(id)),
        );
      return folders.hasMarker(id, "wanted");
    },
    async want(id) {
      await folders.addMarker(id, "wanted");
      notify(id);
    },
    pause: async (id, options) => pause(await attachTo(id), options),
    async changePolicy(id, spec) {
      const from = (await folders.plan(id))?.policy;
      if (!from) return;
      await environment.network.changePolicy(id, from, spec);
      await folders.updatePlan(id, { policy: { egress: spec.egress, allow: spec.allow } });
    },
    async change(part, change) {
      const attachment = await attachTo(runID(change.microVM));
      const before = attachment.plan;
      await applyChange(attachment, part, change);
      if (part !== "disks") return;
      for (const plan of [before, attachment.plan]) for (const listener of releaseListeners) listener(plan);
    },

    async handOver(microVM, secret) {
      await handOver(await attachTo(runID(microVM)), microVM, secret);
      notify(runID(microVM));
    },
    async observe(id, options) {
      const plan = await folders.plan(id);
      if (!plan) return { state: { is: "Unreachable", cause: "the run's folder is missing" } };
      return observeRun(attach(plan), options);
    },

    load: async (id) => (await attachTo(id)).session.saver.load(),
    async identify(id) {
      endWantedWatch(id);
      const attaching = attachToIdentify(id);
      rootWrites.set(id, Promise.allSettled([rootWrites.get(id), attaching]));
      await identify(await attaching);
      notify(id);
    },
    resume: async (id) => (await attachTo(id)).session.resume(),
    save: async (id, options) => save(await attachTo(id), options),
    endAbandonedSave: async (id) => endAbandonedSave(await attachTo(id)),
    copiesWhileRunning: async (id) => (await attachTo(id)).session.copier !== undefined,
    copyDrives: async (id, options) => copyDrives(await attachTo(id), options),
    async endCopies(id) {
      const attachment = await attachTo(id);
      await attachment.serially(() => endCopies(attachment));
    },
    send: async (id, outgoing) => send(await attachTo(id), outgoing),
    withdraw: async (id) => withdraw(await attachTo(id)),
    accept: async (id, channel) => accept(await attachTo(id), channel),
    takeOver: async (id) => takeOver(await attachTo(id)),
    detach,

    async pressPower(id) {
      const plan = await folders.plan(id);
      if (!plan) return;
      // A save would hold up a guest that is shutting down, and a paused guest can't hear the button.
      const attachment = attach(plan);
      attachment.stopping.abort(new Error("the VM was stopped while it was being saved"));
      // This is not awaited, since a guest that does not answer must not outstay its grace.
      if (!attachment.isSaving) {
        attachment.endingSave ??= endAbandonedSave(attachment)
          .catch(() => {})
          .finally(() => {
            attachment.endingSave = undefined;
          });
      }
      await drivers[plan.vmm].pressPower(folders.pathOf(id)).catch(() => {});
    },

    async remove(id) {
      await rootWrites.get(id);
      rootWrites.delete(id);
      detach(id);
      endWantedWatch(id);
      const plan = await folders.plan(id);
      // A removal that fails may have got far enough to free the disks.
      await folders.remove(id).finally(() => {
        if (plan) for (const listener of releaseListeners) listener(plan);
      });
    },
  };
}
