// A guest's clock stands still while it is paused, so the host sets it afterwards.
import { renewInput } from "../../../../guest/kit/renew.ts";
import type { Attachment } from "./attachment.ts";

const ANSWER_MS = 2000;

/** A guest that did not boot on the kit has no control channel, and is left to its own time service. */
export async function setGuestClock(attachment: Attachment): Promise<void> {
  const line = `clock ${renewInput(attachment.environment.clock.now())}`;
  await attachment.ask({ line, answer: "set", timeoutMs: ANSWER_MS }).catch(() => {});
}
