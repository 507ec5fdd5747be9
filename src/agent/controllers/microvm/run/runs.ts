import type { Socket } from "node:net";
import { dirname, join } from "node:path";
import type { Secret } from "../../../../api/kinds.ts";
import type { MicroVM, Outgoing } from "../../../../api/v1alpha1/microvm.ts";
import { FAILURE_MARKER } from "../../../../guest/settings.ts";
import { probeSsh } from "../../../../guest/ssh-probe.ts";
import { claimedAddress } from "../../../../network/attachment.ts";
import type { Channel } from "../../../../protocol/peers.ts";
import { messageOf } from "../../../../system/errors.ts";
import { exists, listFolder, removeTree } from "../../../../system/files.ts";
import { oneAtATime } from "../../../../system/serial.ts";
import { lastWords, readTail } from "../../../../system/tail.ts";
import type { ExitReason, LiveMigration, Saving, VmmDriver, VmmSession, VmmState } from "../../../../vmm/driver.ts";
import { DRIVERS } from "../../../../vmm/drivers.ts";
import { PID_FILE } from "../../../../vmm/launch.ts";
import { type RunPlan, readPlans, VMM_LOG } from "../../../../vmm/run-plan.ts";
import { openPeer } from "../../../peers.ts";
import { setGuestClock } from "./guest-clock.ts";
import { endSave, type Forkable, SAVING_FILE, saveRun, wakeFork } from "./save.ts";
import { consoleLog, prepareRun } from "./prepare.ts";
import type { RunHost } from "./host.ts";
import { type Sender, type SenderState, startSender } from "./sender.ts";

/** A restored guest that has yet to take its identity. */
export interface Waking {
  problem?: string;
}

export type Guest =
  /** `ssh` is undefined until the first attempt has ended. `ip` is one that was observed. */
  | { vmm: VmmState; ssh: boolean | undefined; ip?: string; sender?: SenderState; waking?: Waking }
  | { vmm: "silent"; cause: string };

export type { ExitReason };

/** The runs on this host: their folders, and the VMMs and guests in them. */
export interface Runs {
  plans(): Promise<RunPlan[]>;
  plan(id: string): Promise<RunPlan | undefined>;
  /** The ids that have a folder, whole or not. */
  list(): Promise<string[]>;
  /** Builds the folder afresh, so call it only for a run that has never started, and for one run at a time. */
  prepare(microVM: MicroVM, secret: Secret, slot: number): Promise<RunPlan>;
  /** `wasReady` says that SSH has answered before, so that it is tried at once. */
  observe(id: string, wasReady: boolean): Promise<Guest>;
  exitReason(id: string): Promise<ExitReason>;
  /** A VMM that does not answer is no failure: the grace deals with it. */
  pressPower(id: string): Promise<void>;
  resume(id: string): Promise<void>;
  /** As `saveRun`. The guest counts as running throughout. */
  save(id: string, memory: boolean, saving: Pick<Saving, "into" | "signal">): Promise<void>;
  /** Begins to send the guest. `observe` tells how that goes, until this process ends. */
  send(id: string, outgoing: Outgoing): Promise<void>;
  /** Ends any sending, and has the guest go on here. */
  withdraw(id: string): Promise<void>;
  accept(id: string, channel: Channel): Promise<Socket>;
  takeOver(id: string): Promise<void>;
  remove(id: string): Promise<void>;
  /** Reports when `observe` may have something new to say. */
  watch(onChange: (id: string) => void): void;
  onRemoved(listener: (plan: RunPlan) => void): void;
}

/** Enough for a kernel's panic and the dump that follows it. */
const LAST_PRINTED_BYTES = 16_384;

export async function readExitReason(driver: VmmDriver, folder: string, log: string): Promise<ExitReason> {
  const printed = await readTail(log, LAST_PRINTED_BYTES);
  const bootFailure = printed.split("\n").find((line) => line.includes(FAILURE_MARKER));
  if (bootFailure) return { cleanExit: "stopped", words: bootFailure.trim() };
  const stderr = join(folder, VMM_LOG);
  const words = await lastWords(stderr);
  const more = driver.explainEnding?.(printed, await readTail(stderr, 2048));
  return { cleanExit: driver.explainCleanExit(words), words, ...more };
}

interface Attachment {
  session: VmmSession;
  ssh?: boolean;
  endProbe(): void;
  sender?: Sender;
  takingOver?: Promise<void>;
  waking?: Waking;
  /** How many saves are under way or waiting, and their turns. */
  saves: number;
  serially: ReturnType<typeof oneAtATime>;
  /** Whether it is known that no save has left the guest paused. */
  unpaused?: boolean;
  /** Ends its saves and its waking, once it is asked to stop or has gone. */
  ended: AbortController;
}

export async function openRuns(host: RunHost): Promise<Runs> {
  const { home } = host;
  // Only this process writes the folders, so one reading serves.
  const plans = new Map((await readPlans(home.runs)).map((plan) => [plan.id, plan]));
  const attachments = new Map<string, Attachment>();
  const watchers: ((id: string) => void)[] = [];
  const removalListeners: ((plan: RunPlan) => void)[] = [];
  const folderOf = (id: string): string => join(home.runs, id);
  const logOf = (plan: RunPlan): string => consoleLog(home, plan.disks[0] ?? "");

  const notify = (id: string): void => {
    for (const watcher of watchers) watcher(id);
  };

  function attach(plan: RunPlan, wasReady: boolean): Attachment {
    const vmm = { folder: folderOf(plan.id), id: plan.id, accelerator: plan.accelerator };
    const session = DRIVERS[plan.vmm].attach(vmm, (event) => {
      if (event === "reset") probe(plan, attachment, true, false);
      notify(plan.id);
    });
    const attachment: Attachment = {
      session,
      endProbe() {},
      saves: 0,
      serially: oneAtATime(),
      ended: new AbortController(),
    };
    if (plan.restored && !wasReady) void wake(plan, attachment);
    else probe(plan, attachment, wasReady);
    attachments.set(plan.id, attachment);
    return attachment;
  }

  function forkable(plan: RunPlan, { session }: Attachment): Forkable {
    return { plan, session, driver: DRIVERS[plan.vmm], folder: folderOf(plan.id), root: dirname(logOf(plan)) };
  }

  async function wake(plan: RunPlan, attachment: Attachment): Promise<void> {
    const { signal } = attachment.ended;
    const onProblem = (problem: string): void => {
      attachment.waking = { problem };
      notify(plan.id);
    };
    attachment.waking = {};
    await wakeFork(forkable(plan, attachment), onProblem, signal);
    attachment.waking = undefined;
    if (!signal.aborted) probe(plan, attachment, true, undefined, true);
  }

  async function stateOf(plan: RunPlan, attachment: Attachment): Promise<VmmState> {
    if (attachment.saves === 0 && !attachment.unpaused) {
      await attachment.serially(async () => {
        if (await exists(join(folderOf(plan.id), SAVING_FILE))) await endSave(forkable(plan, attachment));
        attachment.unpaused = true;
      });
    }
    const state = attachment.saves > 0 ? "running" : await attachment.session.state();
    return attachment.saves > 0 ? "running" : state;
  }

  function probe(plan: RunPlan, attachment: Attachment, atOnce: boolean, meanwhile?: boolean, booted?: boolean): void {
    attachment.endProbe();
    attachment.ssh = meanwhile;
    attachment.endProbe = probeSsh(plan.sshPort, booted ? undefined : logOf(plan), atOnce, (answers) => {
      if (answers === attachment.ssh) return;
      attachment.ssh = answers;
      notify(plan.id);
    });
  }

  function migrating(id: string): { plan: RunPlan; attachment: Attachment; migration: LiveMigration } {
    const plan = plans.get(id);
    const attachment = plan && (attachments.get(id) ?? attach(plan, false));
    if (!attachment?.session.migration || !plan) throw new Error("this run can't migrate");
    return { plan, attachment, migration: attachment.session.migration };
  }

  function detach(id: string): void {
    attachments.get(id)?.ended.abort(new Error("the VM has stopped"));
    attachments.get(id)?.endProbe();
    void attachments.get(id)?.sender?.end();
    attachments.get(id)?.session.close();
    attachments.delete(id);
  }

  return {
    plans: async () => [...plans.values()],
    plan: async (id) => plans.get(id),
    list: () => listFolder(home.runs),

    async prepare(microVM, secret, slot) {
      const others = [...plans.values()].filter((plan) => plan.microVM !== microVM.metadata.name);
      const plan = await prepareRun(host, microVM, secret, slot, others);
      plans.set(plan.id, plan);
      return plan;
    },

    async observe(id, wasReady) {
      const plan = plans.get(id);
      if (!plan) return { vmm: "silent", cause: "the run's folder is missing" };
      const attachment = attachments.get(id) ?? attach(plan, wasReady);
      try {
        const ip = plan.ip ? undefined : await claimedAddress(join(folderOf(id), PID_FILE));
        const vmm = await stateOf(plan, attachment);
        return { vmm, ssh: attachment.ssh, ip, sender: attachment.sender?.state, waking: attachment.waking };
      } catch (error) {
        return { vmm: "silent", cause: messageOf(error) };
      }
    },

    async exitReason(id) {
      detach(id);
      const plan = plans.get(id);
      return plan ? readExitReason(DRIVERS[plan.vmm], folderOf(id), logOf(plan)) : { cleanExit: "stopped", words: "" };
    },

    async pressPower(id) {
      const plan = plans.get(id);
      if (!plan) return;
      // A save would hold a guest that is shutting down, and a paused guest can't hear the button.
      const attachment =
        attachments.get(id) ?? ((await exists(join(folderOf(id), SAVING_FILE))) ? attach(plan, true) : undefined);
      attachment?.ended.abort(new Error("the VM was stopped while it was being saved"));
      if (attachment && !attachment.unpaused) await stateOf(plan, attachment).catch(() => {});
      await DRIVERS[plan.vmm].pressPower(folderOf(id)).catch(() => {});
    },

    resume: async (id) => attachments.get(id)?.session.resume(),

    async save(id, memory, { into, signal }) {
      const plan = plans.get(id);
      const attachment = plan && (attachments.get(id) ?? attach(plan, true));
      if (!plan || !attachment) throw new Error("the VM has stopped");
      attachment.saves++;
      const saved = attachment.serially(async () => {
        const isMoving = attachment.sender && attachment.sender.state.stage !== "Withdrawn";
        if (isMoving || (await attachment.session.state()) !== "running")
          throw new Error("the guest is moving or paused");
        attachment.unpaused = false;
        await saveRun(forkable(plan, attachment), memory, {
          into,
          signal: AbortSignal.any([signal, attachment.ended.signal]),
        });
      });
      await saved
        .catch((error) => Promise.reject(attachment.ended.signal.reason ?? error))
        .finally(() => {
          attachment.saves--;
          notify(id);
        });
    },

    async send(id, { to, uid }) {
      const { plan, attachment, migration } = migrating(id);
      while (attachment.saves > 0) await attachment.serially(async () => {});
      attachment.sender = startSender(migration, {
        folder: folderOf(id),
        user: plan.user,
        drives: plan.mirrored ?? [],
        connect: (part) => openPeer(home, to, { what: "runs", name: uid, part }),
        onChange: () => notify(id),
      });
    },

    async withdraw(id) {
      const { plan, attachment, migration } = migrating(id);
      await attachment.sender?.end();
      await migration.withdraw();
      void setGuestClock(DRIVERS[plan.vmm], folderOf(id));
      attachment.sender = { state: { stage: "Withdrawn" }, end: async () => {} };
      notify(id);
    },

    accept(id, channel) {
      const { plan, migration } = migrating(id);
      return migration.accept(channel, plan.mirrored ?? []);
    },

    async takeOver(id) {
      const { plan, attachment, migration } = migrating(id);
      attachment.takingOver ??= migration
        .takeOver()
        .then(() => {
          probe(plan, attachment, true);
          void setGuestClock(DRIVERS[plan.vmm], folderOf(id));
        })
        .finally(() => {
          attachment.takingOver = undefined;
        });
      await attachment.takingOver;
    },

    async remove(id) {
      detach(id);
      await removeTree(folderOf(id));
      const plan = plans.get(id);
      plans.delete(id);
      if (plan) for (const listener of removalListeners) listener(plan);
    },

    watch: (onChange) => void watchers.push(onChange),
    onRemoved: (listener) => void removalListeners.push(listener),
  };
}
