// Hands a Pool's guest to whoever has claimed it.
import type { Secret } from "../../../../api/kinds.ts";
import { partDigest } from "../../../../api/live-settings.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import { NoGuestAgent } from "../../../../guest/agent/control.ts";
import type { Attachment } from "./attachment.ts";
import { markAs } from "./changes.ts";

/** Gives the guest its claimer's hostname and keys, and then lets clients in. Safe to repeat. */
export async function handOver(attachment: Attachment, microVM: MicroVM, secret: Secret): Promise<void> {
  const { plan, guest } = attachment;
  const { folders } = attachment.environment;
  const settings = await folders.rewriteSettings(microVM, secret);
  // A guest with no agent reads them at its next boot.
  const incomplete = await guest.configure(settings).catch((error) => {
    if (!(error instanceof NoGuestAgent) || (microVM.spec.boot === "kit" && plan.guestAgent)) throw error;
  });
  if (incomplete) throw new Error(incomplete);
  await markAs(attachment, "guest", partDigest("guest", microVM.spec));
  attachment.touch();
  await folders.removeMarker(plan.id, "pooled");
}
