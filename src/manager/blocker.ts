import type { Blocker } from "../api/blocker.ts";
import type { Reason } from "../api/reasons.ts";
import { messageOf } from "../system/errors.ts";

/** For `catch`, where a read that fails should show in a status and not end the turn. */
export function blockerOf(reason: Reason, subject: string): (error: unknown) => Blocker {
  return (error) => ({ reason, message: `${subject}: ${messageOf(error)}` });
}

export function isBlocker(value: object | undefined): value is Blocker {
  return value !== undefined && "reason" in value;
}

/** Keeps the stored message where only its numbers differ, as a request's id does. Each new one would be a write. */
export function steady({ reason, message }: Blocker, stored: string | undefined): Blocker {
  const gist = (text: string): string => text.replace(/[\w-]*\d[\w-]*/g, "");
  return { reason, message: stored !== undefined && gist(stored) === gist(message) ? stored : message };
}
