// A join token: where the API server is, its authority, and a bootstrap token or a service account's.
import { X509Certificate } from "node:crypto";
import { ClusterRoles, Secrets, ServiceAccounts } from "../api/kinds.ts";
import { JOINER_ROLE, JOINERS } from "../api/manifests/access.ts";
import { JOINER_ACCOUNT } from "../api/manifests/access-external.ts";
import { keyFor } from "../api/meta.ts";
import { requestToken } from "../kube/client/accounts.ts";
import type { Api } from "../kube/client/api.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { type Connection, serverOf } from "../kube/client/kubeconfig.ts";
import type { Transport } from "../kube/client/transport.ts";
import { bootstrapSecret, randomWord } from "../protocol/bootstrap-token.ts";

const PREFIX = "hearth1.";
const EXTERNAL_PREFIX = "hearthx1.";

export interface Invitation {
  connection: Connection;
  /** The control plane is an existing Kubernetes cluster or kcp. */
  external?: true;
}

export async function createJoinToken(transport: Transport, connection: Connection, seconds: number): Promise<string> {
  const api = createHttpApi(transport);
  const joiner = await api.get(ServiceAccounts, keyFor(JOINER_ACCOUNT.name, JOINER_ACCOUNT.namespace));
  if (!(await api.get(ClusterRoles, keyFor(JOINER_ROLE)))) {
    throw new Error(`hearth is not installed at ${connection.server}; run "hearth install" first`);
  }
  if (!joiner) return bootstrapToken(api, connection, seconds);
  const invited = { ...serverOf(connection), token: await requestToken(transport, JOINER_ACCOUNT, seconds) };
  return EXTERNAL_PREFIX + Buffer.from(JSON.stringify(invited)).toString("base64url");
}

async function bootstrapToken(api: Api, { server, ca }: Connection, ttlSeconds: number): Promise<string> {
  if (!ca) throw new Error("this kubeconfig names no certificate authority for a token to pin");
  const id = randomWord(6);
  const secret = randomWord(16);
  await api.create(Secrets, bootstrapSecret(`${id}.${secret}`, JOINERS, Date.now() + ttlSeconds * 1000));
  const parts = [Buffer.from(server), new X509Certificate(ca).raw].map((part) => part.toString("base64url"));
  return PREFIX + [id, secret, ...parts].join(".");
}

/** Line breaks from a terminal or a mail are ignored. */
export function parseJoinToken(text: string): Invitation {
  const word = text.replace(/\s/g, "");
  const decode = (part: string): Buffer => Buffer.from(part, "base64url");
  try {
    if (word.startsWith(EXTERNAL_PREFIX)) {
      const invited = JSON.parse(decode(word.slice(EXTERNAL_PREFIX.length)).toString());
      new URL(invited.server);
      return { connection: { ...serverOf(invited), token: `${invited.token}` }, external: true };
    }
    const [, token, server = "", ca = ""] = /^hearth1\.(\w{6}\.\w{16})\.([\w-]+)\.([\w-]+)$/.exec(word) ?? [];
    const { origin } = new URL(decode(server).toString());
    return { connection: { server: origin, token, ca: new X509Certificate(decode(ca)).toString() } };
  } catch {
    throw new Error('that is not a whole join token; "hearth host token" prints one');
  }
}
