// E2B's API on one port, served from the exported client.

import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { Secrets, VirtualMachines } from "../api/kinds.ts";
import { LABELS } from "../api/names.ts";
import type { Hearth } from "../client/hearth.ts";
import { follow } from "../client/wait.ts";
import { isApiError } from "../kube/client/api.ts";
import { createDispatcher } from "./dispatch.ts";
import { Guests } from "./envd/guests.ts";
import { Keys } from "./keys.ts";
import { Sandboxes } from "./sandboxes.ts";
import { Templates } from "./templates.ts";

export interface GatewayOptions {
  address: string;
  port: number;
  tls?: { cert: Buffer; key: Buffer };
  /** By default localhost. */
  domain?: string;
  /** Serves the keys of every namespace, if its rights allow that. */
  allNamespaces: boolean;
  report(message: string): void;
}

/** An upload or a stream may take any time. */
const TIMEOUTS = { headersTimeout: 30_000, requestTimeout: 0, keepAliveTimeout: 320_000 };

export async function startGateway(hearth: Hearth, options: GatewayOptions): Promise<{ url: string; close(): void }> {
  const { address, tls, report } = options;
  const stopping = new AbortController();
  const namespace = options.allNamespaces && (await mayReadAllKeys(hearth)) ? undefined : hearth.namespace;
  const secrets = follow(hearth.api, Secrets, { namespace, labels: { [LABELS.apiKey]: true } }, stopping.signal);
  const vms = follow(hearth.api, VirtualMachines, { namespace, labels: { [LABELS.sandbox]: true } }, stopping.signal);
  await Promise.all([secrets.synced, vms.synced]);
  const server = tls ? createSecureServer({ ...tls, ...TIMEOUTS }) : createServer(TIMEOUTS);
  await once(server.listen({ host: address, port: options.port }), "listening");
  const { port } = server.address() as AddressInfo;
  const withPort = (host: string): string => (port === (tls ? 443 : 80) ? host : `${host}:${port}`);
  const { onRequest, onUpgrade } = createDispatcher({
    hearth,
    domain: withPort(options.domain ?? "localhost"),
    keys: new Keys(secrets),
    sandboxes: new Sandboxes(hearth, vms),
    templates: new Templates(report),
    guests: new Guests(hearth, vms),
  });
  server.on("request", onRequest).on("upgrade", onUpgrade);
  const host = options.domain ?? (tls ? "localhost" : address.includes(":") ? `[${address}]` : address);
  return {
    url: `${tls ? "https" : "http"}://${withPort(host)}`,
    close() {
      stopping.abort();
      server.close().closeAllConnections();
    },
  };
}

function mayReadAllKeys({ api }: Hearth): Promise<boolean> {
  return api.list(Secrets, { labels: { [LABELS.apiKey]: true } }).then(
    () => true,
    (error) => (isApiError(error, "Forbidden") ? false : Promise.reject(error)),
  );
}
