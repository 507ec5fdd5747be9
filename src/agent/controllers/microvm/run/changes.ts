// Applies an edit of a MicroVM's spec to its running guest. Each step is safe to repeat, by a later agent too.
import type { Secret } from "../../../../api/kinds.ts";
import { type DataDisk, dataDisks, type LivePart, partDigest } from "../../../../api/live-settings.ts";
import type { MicroVM, RunDisk } from "../../../../api/v1alpha1/microvm.ts";
import { NoGuestAgent } from "../../../../guest/agent/control.ts";
import { unlessAborted } from "../../../../system/abort.ts";
import { messageOf } from "../../../../system/errors.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import { type DriveChanger, FIRST_DATA_INDEX, type MirroredDrive } from "../../../../vmm/driver.ts";
import type { InForce } from "../../../../vmm/run-plan.ts";
import type { Attachment } from "./attachment.ts";
import { driveIndex, UNSETTLED } from "./in-force.ts";
import { endCopies } from "./save.ts";

export interface Change {
  microVM: MicroVM;
  secret: Secret;
  /** Aborts at the next edit, so that a guest which does not answer can't hold that up. */
  signal: AbortSignal;
  /** Calls `record` if the spec's new Disks are free, while no other run can take them. Otherwise resolves to why not. */
  claimDisks(record: () => Promise<void>): Promise<string | undefined>;
}

/** The change is under way, and only takes time. */
class NotYet extends Error {}

const STEPS: Record<LivePart, (attachment: Attachment, change: Change) => Promise<void>> = {
  ports: changePorts,
  size: changeSize,
  disks: changeDisks,
  guest: changeGuest,
};

/** Does not reject. `attachment.setbacks` says why a part is not in force. */
export async function applyChange(attachment: Attachment, part: LivePart, change: Change): Promise<void> {
  const digest = partDigest(part, change.microVM.spec);
  try {
    await attachment.serially(async () => {
      await STEPS[part](attachment, change);
      await markAs(attachment, part, digest);
    });
    attachment.setbacks[part] = undefined;
  } catch (error) {
    const message =
      error instanceof NoGuestAgent ? `${error.message}, so this waits for a restart of the VM` : messageOf(error);
    const atMs = attachment.environment.clock.uptimeMs();
    if (!change.signal.aborted)
      attachment.setbacks[part] = { digest, message, atMs, isFailure: !(error instanceof NotYet) };
  }
  attachment.notify();
}

function inForceOf({ plan }: Attachment): InForce {
  if (!plan.inForce) throw new Error("this run can't be changed");
  return plan.inForce;
}

function record(attachment: Attachment, changes: Partial<InForce>): Promise<void> {
  const inForce = { ...inForceOf(attachment), ...changes };
  const [root] = attachment.plan.disks;
  return attachment.updatePlan({ inForce, disks: [root, ...inForce.disks.slice(1).map(({ name }) => name)] });
}

export async function markAs(attachment: Attachment, part: LivePart, digest: string): Promise<void> {
  const { applied } = attachment.plan.inForce ?? {};
  if (applied && part in applied && applied[part] !== digest)
    await record(attachment, { applied: { ...applied, [part]: digest } });
}

async function changePorts(attachment: Attachment, { microVM: { spec } }: Change): Promise<void> {
  const { folders, network } = attachment.environment;
  const ports = await folders.choosePorts(attachment.plan, spec.ports ?? []);
  await markAs(attachment, "ports", UNSETTLED);
  await attachment.updatePlan({ ports, inForce: { ...inForceOf(attachment), ports: spec.ports } });
  await network.publish(attachment.plan, spec);
}

/** The unit's limit rises before the guest gets more memory, and falls only once the guest has given it back. */
async function changeSize(attachment: Attachment, { microVM: { spec } }: Change): Promise<void> {
  async function limitTo(memoryBytes: number): Promise<void> {
    const { cpus } = spec;
    await attachment.environment.limitVmm(attachment.plan, { cpus, memoryBytes });
    await record(attachment, { cpus, memoryBytes });
  }

  const before = inForceOf(attachment);
  await markAs(attachment, "size", UNSETTLED);
  if (spec.cpus !== before.cpus || spec.memoryBytes > before.memoryBytes)
    await limitTo(Math.max(spec.memoryBytes, before.memoryBytes));
  const heldBytes = spec.maxMemoryBytes ? await attachment.session.setMemory?.(spec.memoryBytes) : spec.memoryBytes;
  if (heldBytes !== spec.memoryBytes)
    throw new NotYet(
      `waiting for the guest's balloon driver to bring it to ${formatBytes(spec.memoryBytes)} of memory`,
    );
  if (spec.memoryBytes < before.memoryBytes) await limitTo(spec.memoryBytes);
}

async function changeGuest(attachment: Attachment, change: Change): Promise<void> {
  await unlessAborted(attachment.guest.channel(), change.signal);
  await markAs(attachment, "guest", UNSETTLED);
  const incomplete = await configure(attachment, change, inForceOf(attachment).disks);
  if (incomplete) throw new Error(incomplete);
}

/** Gives the guest its settings, with just these disks. Resolves to why its mounts or the like are not all in force. */
async function configure(
  { guest, environment }: Attachment,
  change: Change,
  disks: RunDisk[],
): Promise<string | undefined> {
  const { microVM, secret, signal } = change;
  const settings = await environment.folders.rewriteSettings({ ...microVM, spec: { ...microVM.spec, disks } }, secret);
  return unlessAborted(guest.configure(settings), signal);
}

/** The plan lists a Disk from before the VMM opens it until after the VMM has closed it, so no other run gets it meanwhile. */
async function changeDisks(attachment: Attachment, change: Change): Promise<void> {
  const { drives } = attachment.session;
  const { folders } = attachment.environment;
  const { disks } = change.microVM.spec;
  const [root] = inForceOf(attachment).disks;
  if (!drives || !root) throw new Error("this run can't change its disks");
  await unlessAborted(attachment.guest.channel(), change.signal);
  await endCopies(attachment);
  await markAs(attachment, "disks", UNSETTLED);

  const present = dataDisks(inForceOf(attachment).disks);
  const kept = present.filter((disk) => dataDisks(disks).some((wanted) => isSame(disk, wanted)));
  if (kept.length < present.length) {
    // An earlier try may have stopped half way.
    await openDisks(attachment, drives, [root, ...kept]);
    // The guest refuses this while it uses a disk that is to go.
    await configure(attachment, change, [root, ...kept]);
    for (const { slot } of present.filter((disk) => !kept.includes(disk))) {
      await drives.detach(FIRST_DATA_INDEX + slot);
      await folders.unlinkDrive(attachment.plan, FIRST_DATA_INDEX + slot);
    }
  }
  const taken = await change.claimDisks(() => record(attachment, { disks }));
  if (taken) throw new NotYet(taken);
  await attachment.updatePlan({ mirrored: await openDisks(attachment, drives, disks) });
  // The disks are as the spec says even if a mount has failed. The guest's part then tries again, and reports that.
  if (await configure(attachment, change, disks)) await markAs(attachment, "guest", UNSETTLED);
}

/** Has the VMM open these disks, at their sizes. A disk on shared storage was there at the start, and does not change. */
async function openDisks(
  { plan, environment }: Attachment,
  drives: DriveChanger,
  disks: RunDisk[],
): Promise<MirroredDrive[]> {
  const opened: MirroredDrive[] = [];
  for (const disk of disks.filter(({ endpoint }) => !endpoint)) {
    const index = driveIndex(plan, disk.name);
    const drive = await environment.folders.linkDrive(plan, disk, index);
    await drives.attach(drive, index);
    await drives.grow(index, disk.sizeBytes);
    await environment.folders.noteGrowth(disk);
    opened.push({ index, layered: drive.base !== undefined });
  }
  return opened;
}

function isSame(a: DataDisk, b: DataDisk): boolean {
  return a.name === b.name && a.slot === b.slot;
}
