import { Credentials } from "../api/kinds.ts";
import { keyOf, ownedBy } from "../api/meta.ts";
import { parseAuthorizedKeys } from "../api/ssh-keys.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { type Api, ApiError, type Draft } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";

/** Has `create` make or claim a VM, and creates for `sshKeys` a Credential that it owns. The keys are checked first, so a private one is never sent. */
export async function createWithKeys(
  api: Api,
  draft: Draft<VirtualMachine>,
  sshKeys: (string | Buffer)[],
  create: (draft: Draft<VirtualMachine>) => Promise<VirtualMachine>,
): Promise<VirtualMachine> {
  if (sshKeys.length === 0) return create(draft);
  const publicKey = sshKeys.flatMap((text) => parseAuthorizedKeys(text).map(({ line }) => `${line}\n`)).join("");
  const metadata = { generateName: "keys-", namespace: draft.metadata.namespace };
  const credential = await api.create(Credentials, { metadata, spec: { publicKey } });
  const credentials = [...(draft.spec?.credentials ?? []), credential.metadata.name];
  const vm = await create({ ...draft, spec: { ...draft.spec, credentials } }).catch(async (error) => {
    // After any other failure the VM may exist, and would need the Credential.
    if (error instanceof ApiError || error instanceof HearthError) await api.delete(Credentials, credential);
    throw error;
  });
  await api.patch(Credentials, keyOf(credential), { metadata: { ownerReferences: ownedBy(vm) } });
  return vm;
}
