import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { LABELS, OBJECT_NAME } from "../../api/names.ts";
import { connect } from "../../client/index.ts";
import { ensureKey, listKeys, revokeKey } from "../../gateway/keys.ts";
import { startGateway } from "../../gateway/server.ts";
import { hasCode } from "../../system/errors.ts";
import { table } from "../output/table.ts";
import type { GlobalOptions } from "../usage.ts";
import { UsageError } from "../usage.ts";

interface Options extends GlobalOptions {
  port: number;
  listen: string;
  domain?: string;
  tlsCert?: string;
  tlsKey?: string;
}

const DEFAULT_KEY = "default";

export async function gatewayCommand(options: Options): Promise<void> {
  const { port, domain, tlsCert, tlsKey } = options;
  const address = options.listen === "localhost" ? "127.0.0.1" : options.listen;
  if (port > 65_535) throw new UsageError(`--port must be from 0 to 65535, but is ${port}`);
  if (!isIP(address)) throw new UsageError(`--listen must be an IP address of this machine, but is "${address}"`);
  if (!tlsCert !== !tlsKey) throw new UsageError("give both --tls-cert and --tls-key");
  if (!tlsCert && !/^(127\.|::1$)/.test(address))
    throw new UsageError(`${address} is not loopback, so API keys need TLS; add --tls-cert, --tls-key and --domain`);
  if (domain !== undefined && !OBJECT_NAME.test(domain))
    throw new UsageError(`--domain must be a name such as sandboxes.example.com, but is "${domain}"`);
  const tls =
    tlsCert && tlsKey
      ? { cert: await readPem("--tls-cert", tlsCert), key: await readPem("--tls-key", tlsKey) }
      : undefined;
  const hearth = await connect(options);
  const key = await ensureKey(hearth, DEFAULT_KEY);
  const gateway = await startGateway(hearth, {
    address,
    port,
    domain,
    tls,
    allNamespaces: options.namespace === undefined,
    report: console.error,
  }).catch((error) => {
    throw hasCode(error, "EADDRINUSE") ? new Error(`port ${port} is in use; choose another with --port`) : error;
  });
  const stopped = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  console.log(`E2B_API_URL=${gateway.url}\nE2B_SANDBOX_URL=${gateway.url}\nE2B_API_KEY=${key}`);
  await stopped;
  gateway.close();
  process.exit();
}

function readPem(flag: string, path: string): Promise<Buffer> {
  return readFile(path).catch((error) => {
    throw hasCode(error, "ENOENT") ? new UsageError(`${flag}: there is no file ${path}`) : error;
  });
}

function checkName(name: string): string {
  if (name.length > 63 || !OBJECT_NAME.test(name))
    throw new UsageError(`"${name}" is not a valid name; use up to 63 lower-case letters, digits, dots and dashes`);
  return name;
}

export async function createKeyCommand(name: string, options: GlobalOptions): Promise<void> {
  console.log(await ensureKey(await connect(options), checkName(name)));
}

export async function listKeysCommand(options: GlobalOptions): Promise<void> {
  const rows = (await listKeys(await connect(options))).map(({ metadata }) => [
    metadata.labels?.[LABELS.apiKey] ?? "",
    metadata.creationTimestamp,
  ]);
  console.log(table([["NAME", "CREATED"], ...rows]));
}

export async function revokeKeyCommand(name: string, options: GlobalOptions): Promise<void> {
  await revokeKey(await connect(options), checkName(name));
  console.log(`API key "${name}" is revoked, with the tokens and signed URLs that came from it.`);
}
