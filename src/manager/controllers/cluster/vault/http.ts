// A client for Vault's or OpenBao's key/value engine, version 2. A Secret in the system namespace configures it.

import { request as plainRequest } from "node:http";
import { request as tlsRequest } from "node:https";
import { text } from "node:stream/consumers";
import { Secrets, secretBytes } from "../../../../api/kinds.ts";
import { keyFor } from "../../../../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../../../api/names.ts";
import type { Api } from "../../../../kube/client/api.ts";
import type { Clock } from "../../../../system/clock.ts";
import { CONNECT_OPTIONS } from "../../../../system/connect.ts";
import { messageOf } from "../../../../system/errors.ts";
import type { VaultOwner, VaultStore } from "./store.ts";

export const VAULT_SETTINGS = keyFor("vault", SYSTEM_NAMESPACE);
const TIMEOUT_MS = 10_000;
const RENEW_EVERY_MS = 60_000;

type Settings = Record<"address" | "token" | "mount" | "namespace" | "ca", string>;

interface Answer {
  status: number;
  errors?: string[];
  data?: {
    data?: { entry?: string } | null;
    metadata?: { version: number };
    keys?: string[];
    options?: { version?: string } | null;
  };
}

export function createHttpVaults(api: Api, clock: Clock): (owner: VaultOwner) => VaultStore {
  let checked = { settings: "", untilMs: 0 };

  /** Under a mount of another kind every path would read as absent, so that is ruled out first. */
  async function open(): Promise<Settings> {
    const settings = await readSettings(api);
    if (checked.settings === JSON.stringify(settings) && clock.uptimeMs() < checked.untilMs) return settings;
    const mount = await send(settings, "GET", `sys/internal/ui/mounts/${settings.mount}`);
    if (mount.status !== 200)
      throw new Error(`${refusal(settings, mount).message}; check the token, and the mount "${settings.mount}"`);
    if (mount.data?.options?.version !== "2")
      throw new Error(`"${settings.mount}" at ${settings.address} is not a kv-v2 mount`);
    // Not every token can be renewed, and those that can't need not be.
    await send(settings, "POST", "auth/token/renew-self", {});
    checked = { settings: JSON.stringify(settings), untilMs: clock.uptimeMs() + RENEW_EVERY_MS };
    return settings;
  }

  return ({ uid }) => {
    async function call(
      method: string,
      part: string,
      node: string,
      expected?: (answer: Answer) => unknown,
      body?: object,
    ): Promise<Answer> {
      const settings = await open();
      const answer = await send(settings, method, `${settings.mount}/${part}/hearth/${uid}/${node}`, body);
      if (answer.status < 300 || expected?.(answer)) return answer;
      throw refusal(settings, answer);
    }
    // A proxy's 404 has neither field, and a missing mount's has an error.
    const isAbsent = ({ status, errors, data }: Answer): unknown => status === 404 && (errors?.length === 0 || data);
    const isTaken = ({ status, errors }: Answer): unknown => status === 400 && errors?.join().includes("check-and-set");
    return {
      read: async (node) => (await call("GET", "data", node, isAbsent)).data?.data?.entry,
      async add(node, entry) {
        const write = (cas: number): Promise<Answer> =>
          call("POST", "data", node, isTaken, { options: { cas }, data: { entry } });
        if ((await write(0)).status < 300) return;
        // "vault kv delete" keeps the version, and hides its data.
        const { data } = await call("GET", "data", node, isAbsent);
        if (!data?.data && data?.metadata) await write(data.metadata.version);
      },
      list: async () => (await call("GET", "metadata", "?list=true", isAbsent)).data?.keys ?? [],
      remove: async (node) => void (await call("DELETE", "metadata", node)),
    };
  };
}

async function readSettings(api: Api): Promise<Settings> {
  const secret = await api.get(Secrets, VAULT_SETTINGS);
  const subject = `Secret "${VAULT_SETTINGS.name}" in ${SYSTEM_NAMESPACE}`;
  if (!secret) throw new Error(`there is no ${subject}`);
  const entry = (name: string): string => (secret.data?.[name] ? secretBytes(secret, name).toString().trim() : "");
  const address = entry("address").replace(/\/+$/, "");
  const token = entry("token");
  if (!/^https?:\/\//.test(address) || !URL.canParse(address))
    throw new Error(`${subject} needs an address that is an http or https URL`);
  if (!/^[!-~]+$/.test(token)) throw new Error(`${subject} needs a token`);
  const mount = entry("mount").replace(/^\/+|\/+$/g, "") || "secret";
  return { address, token, mount, namespace: entry("namespace"), ca: entry("ca") };
}

async function send(
  { address, token, namespace, ca }: Settings,
  method: string,
  path: string,
  body?: object,
): Promise<Answer> {
  const headers = { "x-vault-token": token, ...(namespace && { "x-vault-namespace": namespace }) };
  const options = { ...CONNECT_OPTIONS, method, headers, ca: ca || undefined, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const request = address.startsWith("https:") ? tlsRequest : plainRequest;
  try {
    const response = await new Promise<Parameters<typeof text>[0] & { statusCode?: number }>((resolve, reject) => {
      request(`${address}/v1/${path}`, options, resolve).on("error", reject).end(JSON.stringify(body));
    });
    const content = await text(response);
    const status = response.statusCode ?? 0;
    if (status < 300 && content && !content.startsWith("{")) throw new Error("it does not answer as Vault does");
    return { ...(content.startsWith("{") && JSON.parse(content)), status };
  } catch (error) {
    throw new Error(`can't reach ${address}: ${messageOf(error)}`);
  }
}

function refusal({ address }: Settings, { status, errors = [] }: Answer): Error {
  return new Error(
    `${address} answered ${status}${errors.length > 0 ? `: ${errors.join("; ").replace(/\s+/g, " ").trim()}` : ""}`,
  );
}
