import { ServiceAccounts } from "../../api/kinds.ts";
import type { Account } from "../../api/manifests/access-external.ts";
import { collectionPath } from "./http-api.ts";
import type { Transport } from "./transport.ts";

/** The API server issues no token with a shorter life. */
const LEAST_SECONDS = 600;

/** A token for a service account. The server may give it a shorter life than was asked for. */
export async function requestToken(transport: Transport, account: Account, seconds: number): Promise<string> {
  if (seconds < LEAST_SECONDS) throw new Error("a service account's token lasts 10m at least; raise --ttl");
  const { status } = await transport.json<{ status: { token: string } }>({
    method: "POST",
    path: `${collectionPath(ServiceAccounts, account)}/${account.name}/token`,
    body: { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest", spec: { expirationSeconds: seconds } },
  });
  return status.token;
}

/** When a service account's token was made and when it ends, in wall-clock milliseconds. */
export function lifeOfToken(token: string): { from: number; to: number } {
  const [, payload = ""] = token.split(".");
  const { iat, exp } = JSON.parse(Buffer.from(payload, "base64url").toString());
  return { from: iat * 1000, to: exp * 1000 };
}
