import { Credentials } from "../api/kinds.ts";
import { keyOf, ownedBy } from "../api/meta.ts";
import { parseAuthorizedKeys } from "../api/ssh-keys.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { type Api, ApiError } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";

/**
 * Makes a Credential of `sshKeys`, if there are any, for the VM that `use` makes, claims or edits. That VM then owns it.
 * The keys are checked first, so a private one is never sent.
 */
export async function withCredential(
  api: Api,
  { namespace, owner }: { namespace: string; owner?: VirtualMachine },
  sshKeys: (string | Buffer)[],
  use: (credential: string | undefined) => Promise<VirtualMachine>,
): Promise<VirtualMachine> {
  if (sshKeys.length === 0) return use(undefined);
  const publicKey = sshKeys.flatMap((text) => parseAuthorizedKeys(text).map(({ line }) => `${line}\n`)).join("");
  const credential = await api.create(Credentials, {
    metadata: { generateName: "keys-", namespace, ownerReferences: owner && ownedBy(owner) },
    spec: { publicKey },
  });
  const vm = await use(credential.metadata.name).catch(async (error) => {
    // After any other failure the VM may name the Credential, and would need it.
    const isUnused = error instanceof ApiError || (error instanceof HearthError && error.code !== "Incomplete");
    if (isUnused) await api.delete(Credentials, credential);
    throw error;
  });
  if (!owner) await api.patch(Credentials, keyOf(credential), { metadata: { ownerReferences: ownedBy(vm) } });
  return vm;
}
