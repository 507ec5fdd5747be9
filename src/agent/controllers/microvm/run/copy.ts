// Copies a running guest's disks for a backup. The guest is frozen only while the copies are started.

import { unlessAborted } from "../../../../system/abort.ts";
import type { DriveCopy } from "../../../../vmm/driver.ts";
import type { Attachment } from "./attachment.ts";
import { endCopies, whileSaving } from "./save.ts";
import { lacksIdentity } from "./state.ts";

/** A guest must not be able to keep itself out of a backup by not answering. */
const FREEZE_MS = 60_000;

export interface CopyOptions {
  copies: DriveCopy[];
  report(share: number): void;
  signal: AbortSignal;
}

/** Resolves to whether the guest was frozen. If it was not, the copies are as a power cut would have left its disks. */
export async function copyDrives(attachment: Attachment, { copies, report, signal }: CopyOptions): Promise<boolean> {
  const { plan, guest, session } = attachment;
  const { folders } = attachment.environment;
  const { copier } = session;
  if (!copier) throw new Error("this run can't copy its disks");
  // The thaw would let a fork's programs go on as its source's.
  if (await lacksIdentity(folders, plan)) throw new Error("the guest has yet to go on from its saved memory");
  let wasFrozen = false;
  try {
    await whileSaving(attachment, signal, async () => {
      await folders.addMarker(plan.id, "copying");
      await copier.open(copies);
      await folders.addMarker(plan.id, "saving");
      try {
        const frozen = guest.channel().then(() => guest.freeze("filesystem"));
        wasFrozen = await unlessAborted(frozen, AbortSignal.timeout(FREEZE_MS)).then(
          () => true,
          () => false,
        );
        await copier.start(copies);
      } finally {
        // If the thaw fails, the marker stays, and the MicroVM's controller tries again.
        await guest.thaw().then(
          () => folders.removeMarker(plan.id, "saving"),
          () => {},
        );
      }
    });
    await copier.wait(copies, report, signal);
    return wasFrozen;
  } finally {
    await attachment.serially(() => endCopies(attachment));
  }
}
