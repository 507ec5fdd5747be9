// What a running VMM and its guest are doing. Finding that out changes neither.

import type { ExitCodes } from "../../../../api/v1alpha1/guest.ts";
import { messageOf } from "../../../../system/errors.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import type { Attachment, SenderState } from "./attachment.ts";
import type { RunFolders } from "./environment.ts";
import { idleMs } from "./pause.ts";

/** Only the owner of a pause may end it. */
export type PauseOwner =
  /** A save that this process is making. */
  | "save"
  /** A save that was cut off, as by a crash of the agent. */
  | "abandonedSave"
  /** The VMM, until the host has disk space again. */
  | "fullDisk"
  /** A live migration, or someone who used the VMM's monitor. */
  | "other";

export type RunState =
  | { is: "Unreachable"; cause: string }
  /** The VMM of a fork, or of a paused run, waits for the saved guest. */
  | { is: "AwaitingLoad" }
  /** That guest is loaded, and lacks the time. A fork still takes itself for its source. */
  | { is: "NeedsIdentity" }
  /** The VMM waits for a guest from another host. */
  | { is: "Receiving" }
  | { is: "Running" }
  | { is: "Paused"; by: PauseOwner }
  /** The guest has powered off, under a VMM that does not exit then. */
  | { is: "Halted" };

export interface ObservedRun {
  state: RunState;
  /** Undefined until the first try has ended. */
  sshAnswers?: boolean;
  /** The address that the guest claimed, where hearth did not give it one. */
  ip?: string;
  /** How far this process has got in sending the guest to another host. */
  sender?: SenderState;
  /** How long it has gone unused. */
  idleMs?: number;
  /** It has yet to be handed to whoever claims it from its Pool. */
  isPooled?: boolean;
  setbacks?: Attachment["setbacks"];
  exitCodes?: ExitCodes;
}

/** `wasReady` says that SSH has answered before, so that it is tried at once. */
export async function observeRun(attachment: Attachment, { wasReady }: { wasReady: boolean }): Promise<ObservedRun> {
  const { plan, environment } = attachment;
  try {
    const ip = plan.ip ? undefined : await environment.network.claimedAddress(plan);
    const state = await stateOf(attachment);
    // A fork's SSH server has its source's host key until it has taken its identity.
    const mayProbe = state.is !== "AwaitingLoad" && state.is !== "NeedsIdentity";
    if (mayProbe && !attachment.hasProbed) {
      attachment.probeSsh(plan.restored ? { atOnce: true, hasBooted: true } : { atOnce: wasReady });
    }
    return {
      state,
      ip,
      sshAnswers: attachment.sshAnswers,
      sender: attachment.sender?.state,
      setbacks: { ...attachment.setbacks },
      exitCodes: attachment.exitCodes,
      idleMs: await idleMs(attachment),
      isPooled: await environment.folders.hasMarker(plan.id, "pooled"),
    };
  } catch (error) {
    return { state: { is: "Unreachable", cause: messageOf(error) } };
  }
}

async function stateOf(attachment: Attachment): Promise<RunState> {
  const { plan, session, savesBegun } = attachment;
  const { folders } = attachment.environment;
  // A VMM may not answer while it saves.
  if (attachment.isSaving) return { is: "Paused", by: "save" };
  const wasLeftSaving = await folders.hasMarker(plan.id, "saving");
  const needsIdentity = await lacksIdentity(folders, plan);
  const vmm = await session.state();
  if (attachment.savesBegun !== savesBegun) return { is: "Paused", by: "save" };
  if (wasLeftSaving) return { is: "Paused", by: "abandonedSave" };
  if (vmm === "halted") return { is: "Halted" };
  if (needsIdentity) return { is: vmm === "receiving" ? "AwaitingLoad" : "NeedsIdentity" };
  if (vmm === "receiving") return { is: "Receiving" };
  if (vmm === "running") return { is: "Running" };
  return { is: "Paused", by: vmm === "out-of-space" ? "fullDisk" : "other" };
}

export async function lacksIdentity(folders: RunFolders, plan: RunPlan): Promise<boolean> {
  return plan.restored === true && !(await folders.hasMarker(plan.id, "woken"));
}

/** A save's pause is brief and needs no one's help, so to the outside the guest runs on. */
export function countsAsRunning(state: RunState): boolean {
  return state.is === "Running" || (state.is === "Paused" && (state.by === "save" || state.by === "abandonedSave"));
}
