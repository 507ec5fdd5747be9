import { once, setMaxListeners } from "node:events";
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { createServer } from "node:https";
import type { Socket } from "node:net";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { SecureContextOptions } from "node:tls";
import { parsePeerPath } from "../../protocol/peers.ts";
import { isTwoWay, parseStreamPath, RAW_STREAM, type StreamRoute } from "../../protocol/streams.ts";
import { sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import type { Home } from "../../system/home.ts";
import type { AgentContext } from "../context.ts";
import type { AgentTls } from "../tls.ts";
import { type Gate, StreamError } from "./authorize.ts";
import { createGuestAccess } from "./guest-access.ts";
import { openPeerSource } from "./peer-sources.ts";
import type { Source } from "./source.ts";
import { openSource } from "./sources.ts";

/** A request has no body, so it arrives at once. These do not limit the stream that follows it. */
const TIMEOUTS = { headersTimeout: 30_000, requestTimeout: 30_000 };

const WORKING_EVERY_MS = 2000;
const RECHECK_EVERY_MS = 3000;

export interface StreamServerOptions {
  home: Home;
  gate: Gate;
  address: string;
  port: number;
  tls: AgentTls;
}

/** Serves exec, SSH, console, screen, log, export and usage streams to callers whom the gate admits, and other hosts' requests. */
export async function serveStreams(
  context: AgentContext,
  options: StreamServerOptions,
): Promise<{ renew(tls: AgentTls): void }> {
  const access = createGuestAccess(context);

  async function find(request: IncomingMessage, upgraded: boolean, signal: AbortSignal): Promise<Source> {
    const { gate, home } = options;
    const route = parseStreamPath(request.url ?? "");
    const peerRoute = parsePeerPath(request.url ?? "");
    if (peerRoute && upgraded === (peerRoute.what === "runs")) {
      return openPeerSource(context, home, peerRoute, await gate.peer(request), signal);
    }
    if (!route || upgraded !== isTwoWay(route.stream)) throw new StreamError(404, "there is no such stream");
    const workspace = await gate.user(request, route);
    void endIfRevoked(request, route, signal);
    return openSource(context, { home, access }, { ...route, workspace }, signal);
  }

  /** Only a refusal ends a stream. It goes on while the API server is away. */
  async function endIfRevoked(request: IncomingMessage, route: StreamRoute, signal: AbortSignal): Promise<void> {
    const { recheck } = options.gate;
    while (recheck && !signal.aborted) {
      await sleep(context.clock, RECHECK_EVERY_MS, signal);
      if (signal.aborted) return;
      await recheck(request, route).catch((error) => error instanceof StreamError && request.socket.destroy());
    }
  }

  /** The source is closed when the caller's connection is. */
  async function open(request: IncomingMessage, { upgraded }: { upgraded: boolean }): Promise<Source> {
    const abort = new AbortController();
    setMaxListeners(0, abort.signal);
    request.socket.once("close", () => abort.abort());
    const source = await find(request, upgraded, abort.signal);
    source.input?.on("error", () => request.socket.destroy());
    if (abort.signal.aborted) source.input?.destroy();
    else abort.signal.addEventListener("abort", () => source.input?.destroy());
    return source;
  }

  async function onRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    // An export takes a while to prepare, and the caller gives up on silence.
    const working = setInterval(() => response.writeProcessing(), WORKING_EVERY_MS);
    try {
      const source = await open(request, { upgraded: false }).finally(() => clearInterval(working));
      if (source.bytes !== undefined) response.setHeader("content-length", source.bytes);
      response.writeHead(200, { "content-type": "application/octet-stream", connection: "close" }).flushHeaders();
      await send(source, response);
    } catch (error) {
      response.writeHead(statusOf(error)).end(messageOf(error));
    }
  }

  async function onUpgrade(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    socket.on("error", () => {});
    // A paused guest takes a while to resume.
    const working = setInterval(() => socket.write("HTTP/1.1 102 Processing\r\n\r\n"), WORKING_EVERY_MS);
    try {
      const source = await open(request, { upgraded: true }).finally(() => clearInterval(working));
      socket.setNoDelay().setKeepAlive(true, 30_000);
      socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${RAW_STREAM}\r\n\r\n`);
      socket.unshift(head);
      if (source.serve) return source.serve(socket);
      if (source.input) socket.pipe(source.input);
      socket.once("end", () => socket.end());
      await send(source, socket);
    } catch (error) {
      const status = statusOf(error);
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${messageOf(error)}`);
    }
  }

  // A caller with a token has no certificate, so the handshake admits anyone and the gate decides.
  const server = createServer({ ...secure(options.tls), ...TIMEOUTS, requestCert: true, rejectUnauthorized: false });
  server.on("request", onRequest).on("upgrade", onUpgrade);
  await once(server.listen({ port: options.port, host: options.address, signal: context.signal }), "listening");
  return { renew: (tls) => server.setSecureContext(secure(tls)) };
}

function secure({ ca, cert, key }: AgentTls): SecureContextOptions {
  return { ca, cert, key, minVersion: "TLSv1.3" };
}

async function send({ outputs }: Source, to: Writable): Promise<void> {
  try {
    await Promise.all(outputs.map((output) => pipeline(output, to, { end: false })));
    to.end();
  } catch {
    to.destroy();
  }
}

function statusOf(error: unknown): number {
  return error instanceof StreamError ? error.status : 502;
}
