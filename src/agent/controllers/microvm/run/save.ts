// Saves a running guest for a Snapshot.
import { anySignal, unlessAborted } from "../../../../system/abort.ts";
import type { Attachment } from "./attachment.ts";

export interface SaveOptions {
  /** The folder that gets the files. */
  into: string;
  /** The Disks to copy, which are among the run's. */
  disks: string[];
  /** Whether the guest can be given a new identity, for which its processes have to be frozen. */
  isOnKit: boolean;
  /** Whether to save the guest's memory and devices too. */
  memory: boolean;
  signal: AbortSignal;
}

/** Writes the disks' own layers, and perhaps the memory, as they were at one instant. The guest then goes on. */
export function save(attachment: Attachment, options: SaveOptions): Promise<void> {
  return whileSaving(attachment, options.signal, (signal) => saveNow(attachment, { ...options, signal }));
}

/** Runs a guest's saves one at a time. `work` gets a signal that also aborts when the guest is asked to stop. */
export async function whileSaving(
  attachment: Attachment,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const stopping = attachment.stopping.signal;
  attachment.savesBegun++;
  try {
    await attachment.serially(async () => {
      await endSaveIfMarked(attachment);
      // A save may end by resuming the guest, which would undo a pause that is not its own.
      const isMigrating = attachment.sender !== undefined && attachment.sender.state.stage !== "Withdrawn";
      if (isMigrating || (await attachment.session.state()) !== "running")
        throw new Error("the guest is moving or paused");
      await endCopies(attachment);
      const over = anySignal(signal, stopping);
      over.throwIfAborted();
      await work(over);
    });
  } catch (error) {
    throw stopping.reason ?? error;
  } finally {
    attachment.savesEnded++;
    attachment.notify();
  }
}

/** Ends the copies of a backup, which then makes them again. A VMM can't save or send a guest while it makes them. */
export async function endCopies({ plan, session, environment: { folders } }: Attachment): Promise<void> {
  if (!session.copier || !(await folders.hasMarker(plan.id, "copying"))) return;
  await session.copier.end();
  await folders.removeMarker(plan.id, "copying");
}

/** Has the guest go on if a save, by this agent or an earlier one, was cut off. */
export function endAbandonedSave(attachment: Attachment): Promise<void> {
  return attachment.serially(() => endSaveIfMarked(attachment));
}

/** Reading a whole disk on shared storage takes long, so its copy only starts during the pause. */
async function saveNow(attachment: Attachment, options: SaveOptions): Promise<void> {
  const { into, disks, memory, signal } = options;
  const { plan, session } = attachment;
  const { folders } = attachment.environment;
  const copies = await folders.lendCopies(plan, into, disks);
  const copier = copies.length > 0 ? session.copier : undefined;
  try {
    await whilePaused(attachment, options, async () => {
      await folders.copyDisks(into, disks);
      if (!copier) return;
      await folders.addMarker(plan.id, "copying");
      await copier.open(copies);
      await copier.start(copies);
      // The usual end of a save would end these copies too.
      await session.resume();
      await attachment.guest.thaw();
      await folders.removeMarker(plan.id, "saving");
    });
    await copier?.wait(copies, () => {}, signal);
  } finally {
    await endCopies(attachment);
    if (copier) await folders.takeBackCopies(plan.id);
  }
  if (memory) await folders.sealMemory(into);
}

async function whilePaused(attachment: Attachment, options: SaveOptions, work: () => Promise<void>): Promise<void> {
  const { into, disks, isOnKit, memory, signal } = options;
  const { plan, session, guest } = attachment;
  const { folders } = attachment.environment;
  await folders.addMarker(plan.id, "saving");
  try {
    const withMemory = isOnKit ? "processes" : "pause";
    await unlessAborted(guest.freeze(memory ? withMemory : "filesystem"), signal);
    // This comes second, since a freeze writes out what the guest had only in memory.
    await folders.requireSpace(plan, into, { disks, memory });
    if (memory) await session.saver.saveMemory({ into, signal, user: plan.user, memoryBytes: plan.memoryBytes ?? 0 });
    else await session.saver.pause();
    await work();
    signal.throwIfAborted();
  } finally {
    await endSaveIfMarked(attachment);
  }
}

async function endSaveIfMarked(attachment: Attachment): Promise<void> {
  if (await attachment.environment.folders.hasMarker(attachment.plan.id, "saving")) await endSave(attachment);
}

/** A guest whose pause is committed must not run on, or its disks would no longer match what was saved. */
export async function endSave({ plan, session, guest, environment: { folders } }: Attachment): Promise<void> {
  if (await folders.saved(plan.id)) return;
  await folders.abandonPause(plan.id);
  await session.saver.goOn();
  await guest.thaw();
  await folders.removeMarker(plan.id, "saving");
}
