// API keys. Each is a Secret in the namespace that it acts in, so deleting that revokes it at every gateway.

import { createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Secret } from "../api/kinds.ts";
import { Secrets } from "../api/kinds.ts";
import { keyFor } from "../api/meta.ts";
import { LABELS } from "../api/names.ts";
import type { Hearth } from "../client/hearth.ts";
import { isApiError } from "../kube/client/api.ts";
import type { Cache, Index } from "../kube/runtime/cache.ts";

export interface ApiKey {
  namespace: string;
  /** Its Secret's UID. */
  id: string;
  value: string;
  /** Aborts when it is revoked. */
  revoked: AbortSignal;
}

const ENTRY = "key";
const secretName = (name: string): string => `api-key-${name}`;
const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex");
const keyIn = (secret: Secret): string => Buffer.from(secret.data?.[ENTRY] ?? "", "base64").toString();
const isKey = (text: string): boolean => /^e2b_[0-9a-f]{40}$/.test(text);

/** Resolves to the key of that name, which it makes if there is none. */
export async function ensureKey({ api, namespace }: Hearth, name: string): Promise<string> {
  const existing = await api.get(Secrets, keyFor(secretName(name), namespace));
  if (existing) return keyIn(existing);
  const key = `e2b_${randomBytes(20).toString("hex")}`;
  const metadata = { name: secretName(name), namespace, labels: { [LABELS.apiKey]: name } };
  return api
    .create(Secrets, { metadata, data: { [ENTRY]: Buffer.from(key).toString("base64") } })
    .then(keyIn, (error) => {
      if (isApiError(error, "AlreadyExists"))
        return api.get(Secrets, keyFor(metadata.name, namespace)).then((secret) => keyIn(secret as Secret));
      if (!isApiError(error, "Forbidden")) throw error;
      throw new Error(
        `you may not make API keys; ask an administrator to run "hearth gateway key create ${name} -n ${namespace}"`,
      );
    });
}

export async function listKeys({ api, namespace }: Hearth): Promise<Secret[]> {
  return (await api.list(Secrets, { namespace, labels: { [LABELS.apiKey]: true } })).items;
}

export async function revokeKey({ api, namespace }: Hearth, name: string): Promise<void> {
  const secret = await api.get(Secrets, keyFor(secretName(name), namespace));
  if (!secret)
    throw new Error(`there is no API key "${name}" in namespace ${namespace}; "hearth gateway key list" lists them`);
  await api.delete(Secrets, secret);
}

/** A secret that only a key's holder can work out, such as a sandbox's token. It ends with the key. */
export function derive({ value }: ApiKey, ...words: string[]): string {
  return createHmac("sha256", value).update(JSON.stringify(words)).digest("hex");
}

export function isSameSecret(one: string, other: string): boolean {
  return timingSafeEqual(Buffer.from(digestOf(one)), Buffer.from(digestOf(other)));
}

export class Keys {
  readonly #secrets: Cache<Secret>;
  readonly #withDigest: Index<Secret>;
  readonly #inNamespace: Index<Secret>;
  readonly #revocations = new Map<string, AbortController>();

  constructor(secrets: Cache<Secret>) {
    this.#secrets = secrets;
    this.#withDigest = secrets.index((secret) => [isKey(keyIn(secret)) ? digestOf(keyIn(secret)) : undefined]);
    this.#inNamespace = secrets.index((secret) => [isKey(keyIn(secret)) ? secret.metadata.namespace : undefined]);
    secrets.track((before, after) => {
      if (!before || (after?.metadata.uid === before.metadata.uid && keyIn(after) === keyIn(before))) return;
      this.#revocations.get(before.metadata.uid)?.abort();
      this.#revocations.delete(before.metadata.uid);
    });
  }

  /** A key that has been copied into a second namespace opens neither. */
  find(value: string): ApiKey | undefined {
    const [secret, copy] = this.#withDigest(digestOf(value));
    return secret && !copy ? this.#keyOf(secret) : undefined;
  }

  namespaces(): string[] {
    return [...new Set(this.#secrets.list().flatMap(({ metadata }) => metadata.namespace ?? []))];
  }

  in(namespace: string | undefined): ApiKey[] {
    return this.#inNamespace(namespace ?? "").map((secret) => this.#keyOf(secret));
  }

  #keyOf(secret: Secret): ApiKey {
    const { uid, namespace = "" } = secret.metadata;
    const revocation = this.#revocations.get(uid) ?? new AbortController();
    setMaxListeners(0, revocation.signal);
    this.#revocations.set(uid, revocation);
    return { namespace, id: uid, value: keyIn(secret), revoked: revocation.signal };
  }
}
