import type { Blocker } from "../api/blocker.ts";
import type { Reason } from "../api/reasons.ts";
import { messageOf } from "../system/errors.ts";

/** For `catch`, where a failed read should show in the status instead of failing the reconcile. */
export function blockerOf(reason: Reason, subject: string): (error: unknown) => Blocker {
  return (error) => ({ reason, message: `${subject}: ${messageOf(error)}` });
}

export function isBlocker(value: object | undefined): value is Blocker {
  return value !== undefined && "reason" in value;
}

/** Keeps the stored message if only numbers, such as a request id, differ. Each new message would cost a write. */
export function steady({ reason, message }: Blocker, stored: string | undefined): Blocker {
  const gist = (text: string): string => text.replace(/[\w-]*\d[\w-]*/g, "");
  return { reason, message: stored !== undefined && gist(stored) === gist(message) ? stored : message };
}
