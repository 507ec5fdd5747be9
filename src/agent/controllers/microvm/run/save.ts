// Saves a running guest for a Snapshot.
import type { Attachment } from "./attachment.ts";
import { setGuestClock } from "./guest-clock.ts";

const ANSWER_MS = 20_000;

export interface SaveOptions {
  /** The folder that gets the files. */
  into: string;
  /** Whether to save the guest's memory and devices too. */
  memory: boolean;
  signal: AbortSignal;
}

/** Writes the root disk's own layer, and perhaps the memory, as they were at one instant. The guest then goes on. */
export async function save(attachment: Attachment, options: SaveOptions): Promise<void> {
  const stopping = attachment.stopping.signal;
  const signal = AbortSignal.any([options.signal, stopping]);
  attachment.savesBegun++;
  try {
    await attachment.serially(() => saveNow(attachment, { ...options, signal }));
  } catch (error) {
    throw stopping.reason ?? error;
  } finally {
    attachment.savesEnded++;
    attachment.notify();
  }
}

/** Has the guest go on if a save, by this agent or an earlier one, was cut off. */
export function endAbandonedSave(attachment: Attachment): Promise<void> {
  return attachment.serially(() => endSaveIfMarked(attachment));
}

async function saveNow(attachment: Attachment, { into, memory, signal }: SaveOptions): Promise<void> {
  const { plan, session, sender } = attachment;
  const { folders } = attachment.environment;
  await endSaveIfMarked(attachment);
  // The save ends by resuming the guest, which would undo a pause that is not its own.
  const isMigrating = sender !== undefined && sender.state.stage !== "Withdrawn";
  if (isMigrating || (await session.state()) !== "running") throw new Error("the guest is moving or paused");
  await (memory ? requireForkable(attachment) : flushGuest(attachment));
  await folders.requireSpace(plan, into, { memory });
  signal.throwIfAborted();

  await folders.addMarker(plan.id, "saving");
  try {
    if (memory) await session.saver.saveMemory({ into, signal, user: plan.user, memoryBytes: plan.memoryBytes ?? 0 });
    else await session.saver.pause();
    await folders.copyRoot(plan, into);
    signal.throwIfAborted();
  } finally {
    await endSave(attachment);
  }
  if (memory) await folders.sealMemory(into);
}

async function requireForkable(attachment: Attachment): Promise<void> {
  if (await attachment.ask({ line: "hello", answer: "forkable", timeoutMs: ANSWER_MS })) return;
  throw new Error(
    "the guest does not answer on its control channel, so a copy could not take a new identity; restart the VM",
  );
}

/** A guest that does not answer is saved as a power cut would leave it. */
async function flushGuest(attachment: Attachment): Promise<void> {
  await attachment.ask({ line: "sync", answer: "synced", timeoutMs: ANSWER_MS }).catch(() => {});
}

async function endSaveIfMarked(attachment: Attachment): Promise<void> {
  if (await attachment.environment.folders.hasMarker(attachment.plan.id, "saving")) await endSave(attachment);
}

async function endSave(attachment: Attachment): Promise<void> {
  await attachment.session.saver.goOn();
  await setGuestClock(attachment);
  await attachment.environment.folders.removeMarker(attachment.plan.id, "saving");
}
