// A join token: where the API server is, its authority, and a Kubernetes bootstrap token.
import { X509Certificate } from "node:crypto";
import { JOINERS } from "../../api/access.ts";
import { bootstrapSecret, randomWord } from "../../api/bootstrap-token.ts";
import { Secrets } from "../../api/kinds.ts";
import type { Api } from "../../kube/api.ts";
import type { Connection } from "../../kube/kubeconfig.ts";

const PREFIX = "hearth1.";

export async function createJoinToken(api: Api, { server, ca }: Connection, ttlSeconds: number): Promise<string> {
  if (!ca) throw new Error("this kubeconfig names no certificate authority for a token to pin");
  const [id, secret] = [randomWord(6), randomWord(16)];
  await api.create(Secrets, bootstrapSecret(`${id}.${secret}`, JOINERS, Date.now() + ttlSeconds * 1000));
  const parts = [Buffer.from(server), new X509Certificate(ca).raw].map((part) => part.toString("base64url"));
  return PREFIX + [id, secret, ...parts].join(".");
}

/** Line breaks from a terminal or a mail are ignored. */
export function parseJoinToken(text: string): Connection & { ca: string } {
  const [, token, server = "", ca = ""] =
    /^hearth1\.(\w{6}\.\w{16})\.([\w-]+)\.([\w-]+)$/.exec(text.replace(/\s/g, "")) ?? [];
  try {
    const { origin } = new URL(Buffer.from(server, "base64url").toString());
    return { server: origin, token, ca: new X509Certificate(Buffer.from(ca, "base64url")).toString() };
  } catch {
    throw new Error('that is not a whole join token; "hearth host token" on the first host prints one');
  }
}
