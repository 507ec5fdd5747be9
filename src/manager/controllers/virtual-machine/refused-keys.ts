import { kitKeyProblem } from "../../../api/kit-keys.ts";
import { type Condition, condition } from "../../../api/meta.ts";
import { parseAuthorizedKeys } from "../../../api/ssh-keys.ts";
import { isObstacle } from "../../blocker.ts";
import type { SeenMachine } from "./observe.ts";

/** A condition for a Credential that is unusable, or a key that the guest's SSH server will not let in. */
export function refusedKeys({ keys, image }: SeenMachine): Condition[] {
  if (isObstacle(keys))
    return [condition("KeysAccepted", false, keys.reason, `${keys.message}; its next start needs it`)];
  if (isObstacle(image) || image.boot !== "kit") return [];
  const [first, ...others] = keys.filter(kitKeyProblem);
  if (!first) return [];
  const key = `key ${parseAuthorizedKeys(first)[0]?.fingerprint}${others.length > 0 ? ` and ${others.length} more` : ""}`;
  return [condition("KeysAccepted", false, "Unsupported", `${key}: ${kitKeyProblem(first)}`)];
}
