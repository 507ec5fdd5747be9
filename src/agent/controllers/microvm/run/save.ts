// Saves a running guest for a Snapshot.
import { anySignal, unlessAborted } from "../../../../system/abort.ts";
import type { Attachment } from "./attachment.ts";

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
  const signal = anySignal(options.signal, stopping);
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
  const { plan, session, guest, sender } = attachment;
  const { folders } = attachment.environment;
  await endSaveIfMarked(attachment);
  // The save ends by resuming the guest, which would undo a pause that is not its own.
  const isMigrating = sender !== undefined && sender.state.stage !== "Withdrawn";
  if (isMigrating || (await session.state()) !== "running") throw new Error("the guest is moving or paused");
  signal.throwIfAborted();

  await folders.addMarker(plan.id, "saving");
  try {
    await unlessAborted(guest.freeze(memory ? "processes" : "filesystem"), signal);
    // This comes second, since a freeze writes out what the guest had only in memory.
    await folders.requireSpace(plan, into, { memory });
    if (memory) await session.saver.saveMemory({ into, signal, user: plan.user, memoryBytes: plan.memoryBytes ?? 0 });
    else await session.saver.pause();
    await folders.copyRoot(plan, into);
    signal.throwIfAborted();
  } finally {
    await endSave(attachment);
  }
  if (memory) await folders.sealMemory(into);
}

async function endSaveIfMarked(attachment: Attachment): Promise<void> {
  if (await attachment.environment.folders.hasMarker(attachment.plan.id, "saving")) await endSave(attachment);
}

async function endSave(attachment: Attachment): Promise<void> {
  await attachment.session.saver.goOn();
  await attachment.guest.thaw();
  await attachment.environment.folders.removeMarker(attachment.plan.id, "saving");
}
