import { once } from "node:events";
import { type IncomingMessage, STATUS_CODES } from "node:http";
import { Agent, request } from "node:https";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";
import { CONNECT_OPTIONS, firewallHint } from "../../system/connect.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { oneAtATime } from "../../system/serial.ts";
import { ApiError } from "./api.ts";
import { doubt, identityOf } from "./identity.ts";
import type { Connection, Identity } from "./kubeconfig.ts";

const SILENCE_LIMIT_MS = 15_000;
const ACCEPT_MS = 200;
const MOST_ERROR_LENGTH = 4 * 2 ** 20;

export interface Call {
  method?: string;
  path: string;
  body?: unknown;
  contentType?: string;
  /** How long the server may say nothing before the call fails. */
  silenceLimitMs?: number;
  signal?: AbortSignal;
}

/** HTTPS to one API server, over connections that are kept. */
export interface Transport {
  /** Resolves to a successful response, whose body is the caller's to read. */
  open(call: Call): Promise<IncomingMessage>;
  json<T>(call: Call): Promise<T>;
  /** Later calls present this identity. Calls in flight are not affected. */
  renew(renewed: Connection): void;
  close(): void;
}

export class UnreachableError extends Error {}

/** Whether a call failed only because the server is down or busy. A load balancer reports that as an HTTP status. */
export function isAway(error: unknown): boolean {
  return (
    error instanceof UnreachableError || (error instanceof ApiError && (error.status >= 500 || error.status === 429))
  );
}

/** Opens each connection only once the last has been accepted, or has had a moment to be. */
class PatientAgent extends Agent {
  readonly #serially = oneAtATime();

  override createConnection(...[options, onOpened]: Parameters<Agent["createConnection"]>): undefined {
    void this.#serially(async () => {
      const socket = super.createConnection(options) as Duplex;
      onOpened?.(null, socket);
      await once(socket, "secureConnect", { signal: AbortSignal.timeout(ACCEPT_MS) });
    }).catch(() => {});
  }
}

/**
 * `shortBacklog` is for a server behind slirp4netns. slirp4netns queues only one connection, and delays a
 * simultaneous one by a second.
 */
export function createTransport(first: Connection, { shortBacklog = false } = {}): Transport {
  const { server, ca, serverName: servername, insecure } = first;
  const poolFor = ({ cert, key }: Identity): Agent =>
    new (shortBacklog ? PatientAgent : Agent)({
      ...CONNECT_OPTIONS,
      keepAlive: true,
      maxFreeSockets: 16,
      secureContext: createSecureContext({ ca, cert, key }),
      rejectUnauthorized: !insecure,
      servername,
    });
  let connection = first;
  let presented = first.cert;
  let agent = poolFor(first);
  const dropIdle = (): void => {
    for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  };

  function present(identity: Identity): void {
    if (identity.cert === presented) return;
    const next = poolFor(identity);
    agent.maxFreeSockets = 0;
    dropIdle();
    agent = next;
    presented = identity.cert;
  }

  async function send(call: Call): Promise<IncomingMessage> {
    const identity = await identityOf(connection);
    present(identity);
    const { token } = identity;
    const { method = "GET", silenceLimitMs = SILENCE_LIMIT_MS, signal } = call;
    const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
    const headers = {
      accept: "application/json",
      "user-agent": "hearth",
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": call.contentType ?? "application/json", "content-length": body.length }),
    };
    return new Promise((resolve, reject) => {
      let answered = false;
      let wasConnected = false;
      const outgoing = request(
        server.replace(/\/$/, "") + call.path,
        // Unlike the request's setTimeout, this option also covers the wait for a connection.
        { method, headers, agent, signal, timeout: silenceLimitMs },
        (response) => {
          answered = true;
          resolve(response);
        },
      );
      outgoing.once("timeout", () => {
        wasConnected = outgoing.socket?.connecting === false;
        // Whatever stalled this connection has probably stalled the idle ones too.
        dropIdle();
        outgoing.destroy(new Error(`no answer in ${silenceLimitMs / 1000} s`));
      });
      outgoing.on("error", (error) => {
        const closedWhileIdle = !answered && outgoing.reusedSocket && hasCode(error, "ECONNRESET", "EPIPE");
        if (closedWhileIdle && method === "GET") return resolve(send(call));
        const { hostname, port } = new URL(server);
        const hint = outgoing.reusedSocket || wasConnected ? "" : firewallHint(error, hostname, port || 443);
        reject(new UnreachableError(`can't reach the API server at ${server}: ${messageOf(error)}${hint}`));
      });
      outgoing.end(body);
    });
  }

  async function open(call: Call): Promise<IncomingMessage> {
    let response = await send(call);
    if (response.statusCode === 401 && doubt(connection)) {
      response.resume();
      response = await send(call);
    }
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return response;
    let body = "";
    for await (const chunk of response.setEncoding("utf8")) {
      body += chunk;
      if (body.length > MOST_ERROR_LENGTH) break;
    }
    throw apiError(status, body);
  }

  return {
    open,
    json: async (call) => JSON.parse(await text(await open(call))),
    renew(renewed) {
      connection = renewed;
    },
    close: () => agent.destroy(),
  };
}

function apiError(status: number, body: string): ApiError {
  try {
    const { reason = "Unknown", message, details } = JSON.parse(body);
    // A 404 that names no object is about the route, as when a kind is not served yet.
    return new ApiError(status, reason === "NotFound" && !details?.name ? "NotServed" : reason, message ?? body);
  } catch {
    const detail = body.trim().slice(0, 200) || STATUS_CODES[status];
    const hint =
      status === 502 ? "; a proxy can't reach the server behind it, such as this workspace's shard of kcp" : "";
    return new ApiError(
      status,
      status === 404 ? "NotServed" : "Unknown",
      `the API server answered ${status}: ${detail}${hint}`,
    );
  }
}
