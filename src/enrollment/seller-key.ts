// The key that signs this installation's receipts.
import { createPrivateKey, type KeyObject } from "node:crypto";
import { Secrets, secretBytes, secretData } from "../api/kinds.ts";
import { keyFor } from "../api/meta.ts";
import { LABELS, SYSTEM_NAMESPACE } from "../api/names.ts";
import { newEd25519Key } from "../api/ssh-keys.ts";
import type { Api } from "../kube/client/api.ts";

export const PROVIDER_KEY = keyFor("provider-key", SYSTEM_NAMESPACE);

export async function readProviderKey(api: Api): Promise<KeyObject | undefined> {
  const secret = await api.get(Secrets, PROVIDER_KEY);
  return secret && createPrivateKey(secretBytes(secret, "key"));
}

/** Rejects with AlreadyExists if there is one. */
export async function createProviderKey(api: Api): Promise<KeyObject> {
  const key = newEd25519Key();
  const { name, namespace } = PROVIDER_KEY;
  await api.create(Secrets, {
    metadata: { name, namespace, labels: { [LABELS.parent]: "installation" } },
    data: secretData({ key: key.export({ format: "pem", type: "pkcs8" }).toString() }),
  });
  return key;
}
