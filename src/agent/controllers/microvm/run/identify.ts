// Makes a restored guest a machine of its own.
import { messageOf } from "../../../../system/errors.ts";
import type { Attachment } from "./attachment.ts";

/** Resumes a fork's loaded guest, and gives it its own name, address, keys and time. Each step is safe to repeat. */
export async function identify(attachment: Attachment): Promise<void> {
  const { plan, session, guest } = attachment;
  const { folders } = attachment.environment;
  // Until this is recorded, a new run restores the saved memory again. Afterwards it must boot from the disk.
  await folders.markRootAsUsed(plan);
  await session.resume();
  await guest.identify().catch((error) => {
    throw new Error(`its guest has not taken its new identity: ${messageOf(error)}`);
  });
  await folders.addMarker(plan.id, "woken");
  attachment.probeSsh({ atOnce: true, hasBooted: true });
}
