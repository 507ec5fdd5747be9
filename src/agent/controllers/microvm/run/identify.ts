// Has a restored guest go on: as a machine of its own, or as itself after a pause.
import { messageOf } from "../../../../system/errors.ts";
import type { Attachment } from "./attachment.ts";

/** Resumes a loaded guest, and gives it the time. A fork also gets its own name, address and keys. Safe to repeat. */
export async function identify(attachment: Attachment): Promise<void> {
  const { plan } = attachment;
  await (plan.resumes ? goOnAfterPause(attachment) : goOnAsFork(attachment));
  await attachment.environment.folders.addMarker(plan.id, "woken");
  attachment.probeSsh({ atOnce: true, hasBooted: true });
}

async function goOnAsFork({ session, guest }: Attachment): Promise<void> {
  await session.resume();
  await guest.identify().catch((error) => {
    throw new Error(`its guest has not taken its new identity: ${messageOf(error)}`);
  });
}

async function goOnAfterPause({ plan, session, guest, environment: { folders } }: Attachment): Promise<void> {
  await folders.discardSaved(plan.id);
  await session.resume();
  await guest.thaw();
  await folders.removeMarker(plan.id, "resuming");
}
