// What a user gives a guest: keys and user data.

import type { Blocker } from "../../../api/blocker.ts";
import { Secrets, secretBytes } from "../../../api/kinds.ts";
import { beside } from "../../../api/meta.ts";
import { RUN_SECRET } from "../../../api/names.ts";
import { userDataProblem } from "../../../api/user-data.ts";
import type { Boot } from "../../../api/v1alpha1/image-content.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Api } from "../../../kube/client/api.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { messageOf } from "../../../system/errors.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { keysOf } from "../credential/controller.ts";

/** Entries for a run's Secret, in base64. */
export type Inputs = { entries: Record<string, string> };

const USER_DATA_ENTRIES = ["userData", "userdata", "user-data", "value"];

/** The lines of authorized_keys from all of a VM's Credentials. */
export async function readKeys({ api, credentials }: ManagerContext, vm: VirtualMachine): Promise<string[] | Blocker> {
  const lines: string[] = [];
  for (const name of vm.spec.credentials ?? []) {
    const credential = await getConfirmed(api, credentials, beside(vm, name));
    // An inherited Credential may be missing: one that belonged to the source VM is deleted with that VM.
    if (!credential && vm.status?.inherited?.credentials?.includes(name)) continue;
    if (!credential) return { reason: "CredentialNotFound", message: `Credential "${name}" does not exist` };
    try {
      lines.push(...keysOf(credential).map(({ line }) => line));
    } catch (error) {
      return { reason: "CredentialInvalid", message: `Credential "${name}" is invalid: ${messageOf(error)}` };
    }
  }
  return [...new Set(lines)];
}

export async function readInputs(
  api: Api,
  vm: VirtualMachine,
  keys: string[] | Blocker,
  boot: Boot,
): Promise<Inputs | Blocker> {
  if (isBlocker(keys)) return keys;
  const userData = await readUserData(api, vm);
  if (isBlocker(userData)) return userData;
  const problem = userData.length > 0 ? userDataProblem(userData, boot) : undefined;
  if (problem) return { reason: "UserDataInvalid", message: problem };
  const entries = Object.entries({
    [RUN_SECRET.authorizedKeys]: Buffer.from(keys.join("\n")),
    [RUN_SECRET.userData]: userData,
    [RUN_SECRET.entrypoint]: Buffer.from(JSON.stringify(vm.spec.entrypoint) ?? ""),
  }).filter(([, bytes]) => bytes.length > 0);
  return { entries: Object.fromEntries(entries.map(([name, bytes]) => [name, bytes.toString("base64")])) };
}

async function readUserData(api: Api, vm: VirtualMachine): Promise<Buffer | Blocker> {
  const { userData = "", userDataSecret: name } = vm.spec;
  if (!name) return Buffer.from(userData);
  const secret = await api.get(Secrets, beside(vm, name));
  if (!secret) return { reason: "SecretNotFound", message: `Secret "${name}" of spec.userDataSecret does not exist` };
  const entries = Object.keys(secret.data ?? {});
  const entry = entries.length === 1 ? entries[0] : USER_DATA_ENTRIES.find((known) => entries.includes(known));
  if (entry) return secretBytes(secret, entry);
  return { reason: "UserDataInvalid", message: `Secret "${name}" needs an entry named userData, or just one entry` };
}
