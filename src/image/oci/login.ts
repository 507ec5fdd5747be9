// Picks a registry's login out of a .dockerconfigjson, by the kubelet's rules.

import * as z from "zod";
import { canonicalRegistry, type RegistrySource } from "../../api/image-reference.ts";
import { decodeText } from "../../system/text.ts";
import { ImageRefused } from "../job.ts";

const text = z.string().nullish();
const entry = z.object({ auth: text, username: text, password: text, identitytoken: text });
const config = z.object({ auths: z.record(z.string(), entry) });

/** An entry of containers-auth.json. */
export interface Login {
  auth: string;
  identitytoken?: string;
}

/** Credential helpers are ignored, since they would run the host's programs and use its logins. */
export function loginFor(source: RegistrySource, dockerConfig: Buffer): Login | undefined {
  const logins = Object.entries(entriesOf(dockerConfig)).flatMap(([key, entry]) => {
    const { username, password, identitytoken } = entry;
    const auth = entry.auth || (username ? Buffer.from(`${username}:${password ?? ""}`).toString("base64") : "");
    const rank = closeness(key, source);
    return auth && rank ? [{ rank, login: { auth, ...(identitytoken && { identitytoken }) } }] : [];
  });
  const login = logins.sort((a, b) => b.rank - a.rank)[0]?.login;
  if (login && !Buffer.from(login.auth, "base64").includes(":"))
    throw new ImageRefused(`the pull secret's "auth" for ${source.registry} must be USER:PASSWORD in base64`);
  return login;
}

function entriesOf(dockerConfig: Buffer): z.output<typeof config>["auths"] {
  try {
    return config.parse(JSON.parse(decodeText(dockerConfig))).auths;
  } catch {
    // The parser's own message quotes the text.
    throw new ImageRefused(
      'the pull secret is not JSON with "auths"; make it with "kubectl create secret docker-registry"',
    );
  }
}

/** 0 unless the key covers the image. A longer path is closer, and then a host without wildcards. */
function closeness(key: string, { registry, repository }: RegistrySource): number {
  const [host = "", ...rest] = key.replace(/^https?:\/\//, "").split("/");
  const path = rest.filter((part, at) => part !== "" && !(at === 0 && /^v[12]$/.test(part)));
  const pattern = canonicalRegistry(host)
    .replace(/[^\w*]/g, "\\$&")
    .replace(/\*+/g, "[^.:]*");
  const parts = repository.split("/");
  if (!new RegExp(`^${pattern}$`).test(registry) || path.some((part, at) => part !== parts[at])) return 0;
  return 2 * path.length + (host.includes("*") ? 1 : 2);
}
