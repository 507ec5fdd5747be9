// Kubernetes' bootstrap tokens, by which hosts join an installation and workers a tenant cluster.
import { randomInt } from "node:crypto";
import { type Secret, secretData } from "../api/kinds.ts";
import { type Key, keyFor } from "../api/meta.ts";

export function bootstrapKey(id: string): Key {
  return keyFor(`bootstrap-token-${id}`, "kube-system");
}

/** The Secret that makes ID.SECRET work. `group` must begin with system:bootstrappers:. */
export function bootstrapSecret(
  token: string,
  group: string,
  expiresMs: number,
): Pick<Secret, "type" | "data"> & { metadata: { name: string; namespace: string } } {
  const [id = "", secret = ""] = token.split(".");
  const { name, namespace } = bootstrapKey(id);
  return {
    metadata: { name, namespace },
    type: "bootstrap.kubernetes.io/token",
    data: secretData({
      "token-id": id,
      "token-secret": secret,
      expiration: new Date(expiresMs).toISOString(),
      "usage-bootstrap-authentication": "true",
      "auth-extra-groups": group,
    }),
  };
}

export function randomWord(length: number): string {
  return Array.from({ length }, () => randomInt(36).toString(36)).join("");
}
