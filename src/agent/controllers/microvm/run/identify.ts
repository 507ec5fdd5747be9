// Makes a restored guest a machine of its own.
import { renewInput } from "../../../../guest/kit/renew.ts";
import type { Attachment } from "./attachment.ts";

const ANSWER_MS = 20_000;

/** Resumes a fork's loaded guest, and gives it its own name, address, keys and time. Each step is safe to repeat. */
export async function identify(attachment: Attachment): Promise<void> {
  const { plan, session } = attachment;
  const { clock, folders } = attachment.environment;
  // Until this is recorded, a new run restores the saved memory again. Afterwards it must boot from the disk.
  await folders.markRootAsUsed(plan);
  await session.resume();
  const line = `identity ${renewInput(clock.now())}`;
  if (!(await attachment.ask({ line, answer: "renewed", timeoutMs: ANSWER_MS }))) {
    throw new Error("its guest has not taken its new identity, which needs a root that can be written");
  }
  await folders.addMarker(plan.id, "woken");
  attachment.probeSsh({ atOnce: true, hasBooted: true });
}
