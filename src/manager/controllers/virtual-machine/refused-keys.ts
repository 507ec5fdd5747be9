import { kitKeyProblem } from "../../../api/kit-keys.ts";
import { type Condition, condition } from "../../../api/meta.ts";
import { parseAuthorizedKeys } from "../../../api/ssh-keys.ts";
import { isBlocker } from "../../blocker.ts";
import type { ObservedVM } from "./observe.ts";

/** A condition for a Credential that is unusable, or a key that the guest's SSH server will not let in. */
export function refusedKeys({ keys, image }: Pick<ObservedVM, "keys" | "image">): Condition[] {
  if (isBlocker(keys))
    return [condition("KeysAccepted", false, keys.reason, `${keys.message}; its next start needs it`)];
  if (isBlocker(image) || image.boot !== "kit") return [];
  const [first, ...others] = keys.filter(kitKeyProblem);
  if (!first) return [];
  const key = `key ${parseAuthorizedKeys(first)[0]?.fingerprint}${others.length > 0 ? ` and ${others.length} more` : ""}`;
  return [condition("KeysAccepted", false, "Unsupported", `${key}: ${kitKeyProblem(first)}`)];
}
