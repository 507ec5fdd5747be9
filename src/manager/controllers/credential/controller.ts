import { condition } from "../../../api/meta.ts";
import { parseAuthorizedKeys } from "../../../api/ssh-keys.ts";
import type { Credential, CredentialStatus } from "../../../api/v1alpha1/credential.ts";
import { type Decision, type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { warning } from "../../../kube/runtime/events.ts";
import { messageOf } from "../../../system/errors.ts";
import type { ManagerContext } from "../../context.ts";

/** Throws if a line is not a key, or if there are no keys. */
export function keysOf({ spec }: Credential): ReturnType<typeof parseAuthorizedKeys> {
  const keys = parseAuthorizedKeys(spec.publicKey);
  if (keys.length === 0) throw new Error("it holds only comments");
  return keys;
}

export function decideCredential(credential: Credential): Decision<CredentialStatus, never> {
  try {
    const fingerprints = keysOf(credential).map(({ fingerprint }) => fingerprint);
    return { status: { fingerprints, conditions: [condition("Ready", true, "Valid")] } };
  } catch (error) {
    const message = `spec.publicKey: ${messageOf(error)}`;
    return {
      status: { message, conditions: [condition("Ready", false, "Invalid", message)] },
      event: warning("Invalid", message),
    };
  }
}

export function startCredentialController(context: ManagerContext): RunningController {
  return startController(context, {
    cache: context.credentials,
    observe: async (credential) => credential,
    decide: decideCredential,
    act: async (_action: never) => {},
  });
}
