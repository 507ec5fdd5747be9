// Tells what a request is for, checks its key or token, and holds it to the limits.

import { type IncomingMessage, type RequestListener, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Gateway } from "./context.ts";
import type { Access } from "./envd/access.ts";
import { findSandbox, findSigned, keyWithToken } from "./envd/access.ts";
import { sendConnectError } from "./envd/connect.ts";
import { isRpc, serveEnvd } from "./envd/routes.ts";
import { describeError, GatewayError } from "./errors.ts";
import type { Call } from "./http.ts";
import { header, sendJson } from "./http.ts";
import { LIMITS, RateLimiter } from "./limits.ts";
import { proxyRequest, proxyUpgrade, TRAFFIC_TOKEN } from "./ports.ts";
import { recordOf } from "./record.ts";
import { serveRest } from "./rest/routes.ts";

const ENVD_PORT = 49_983;

interface Target {
  id: string;
  port: number;
}

export interface Dispatcher {
  onRequest: RequestListener;
  onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

/** A sandbox is named by the host, or by the SDKs' headers. */
function targetOf(request: IncomingMessage): Target | undefined {
  const [, port, id] = /^(\d{1,5})-(s[0-9a-f]+)\./.exec(header(request, "host")?.toLowerCase() ?? "") ?? [];
  if (id) return { id, port: Number(port) };
  const named = header(request, "e2b-sandbox-id");
  const namedPort = Number(header(request, "e2b-sandbox-port") ?? ENVD_PORT);
  return named ? { id: named, port: namedPort } : undefined;
}

export function createDispatcher(gateway: Gateway): Dispatcher {
  const rate = new RateLimiter(LIMITS.requestsPerSecond);
  const failures = new RateLimiter(LIMITS.failuresPerSecond);
  const underWay = new Map<string, number>();

  /** Runs `serve` within the caller's limits, and ends it if its key is revoked. A public port has its sandbox's own limits. */
  async function admit(
    { socket }: IncomingMessage,
    { key, vm }: Partial<Access>,
    serve: () => Promise<void>,
  ): Promise<void> {
    const caller = key?.id ?? vm?.metadata.uid ?? "";
    const count = underWay.get(caller) ?? 0;
    if (count >= LIMITS.requestsAtOnce)
      throw new GatewayError(429, `an API key may have ${LIMITS.requestsAtOnce} requests under way`);
    if (!rate.take(caller))
      throw new GatewayError(429, `an API key may make ${LIMITS.requestsPerSecond} requests a second`);
    const end = (): void => void socket.destroy();
    underWay.set(caller, count + 1);
    key?.revoked.addEventListener("abort", end);
    try {
      await serve();
    } finally {
      key?.revoked.removeEventListener("abort", end);
      const left = (underWay.get(caller) ?? 1) - 1;
      if (left > 0) underWay.set(caller, left);
      else underWay.delete(caller);
    }
  }

  /** For checks that cost a search or a read before they know the caller. */
  async function unlessFailing<T>({ socket }: IncomingMessage, check: () => T | Promise<T>): Promise<T> {
    const address = socket.remoteAddress ?? "";
    if (failures.isExhausted(address)) throw new GatewayError(429, "too many requests from this address have failed");
    try {
      return await check();
    } catch (error) {
      failures.take(address);
      throw error;
    }
  }

  async function sandboxOf(request: IncomingMessage, { id }: Target): Promise<VirtualMachine> {
    return gateway.sandboxes.peek(id)
      ? findSandbox(gateway, id)
      : unlessFailing(request, () => findSandbox(gateway, id));
  }

  async function portAccess(request: IncomingMessage, target: Target): Promise<Access> {
    if (!Number.isInteger(target.port) || target.port < 1 || target.port > 65_535)
      throw new GatewayError(400, "a port is from 1 to 65535");
    const vm = await sandboxOf(request, target);
    if (recordOf(vm).isPublic) return { vm };
    const key = keyWithToken(gateway, vm, "traffic", header(request, TRAFFIC_TOKEN));
    if (!key)
      throw new GatewayError(
        403,
        `the sandbox is private; send its trafficAccessToken as ${TRAFFIC_TOKEN}, or create it with allowPublicTraffic`,
      );
    return { vm, key };
  }

  async function envdAccess(call: Call, target: Target | undefined): Promise<Access> {
    const { request, url } = call;
    const token = header(request, "x-access-token");
    if (!target || (!token && url.pathname === "/files"))
      return unlessFailing(request, () => findSigned(gateway, call));
    const vm = await sandboxOf(request, target);
    const key = keyWithToken(gateway, vm, "access", token);
    if (!key) throw new GatewayError(401, "the sandbox's access token is missing or wrong, or its API key was revoked");
    return { vm, key };
  }

  async function serve(call: Call): Promise<void> {
    const { request, response, url } = call;
    const target = targetOf(request);
    if (target && target.port !== ENVD_PORT) {
      const access = await portAccess(request, target);
      return admit(request, access, () => proxyRequest(gateway, call, access.vm, target.port));
    }
    if (target || url.pathname === "/files") {
      const access = await envdAccess(call, target);
      return admit(request, access, () => serveEnvd(gateway, call, access.vm));
    }
    if (url.pathname === "/health") return sendJson(response, 204);
    const key = gateway.keys.find(header(request, "x-api-key") ?? "");
    if (!key) throw new GatewayError(401, "the API key is missing, unknown or revoked");
    return admit(request, { key }, () => serveRest(gateway, call, key));
  }

  async function upgrade(request: IncomingMessage, socket: Duplex): Promise<void> {
    const target = targetOf(request);
    if (!target || target.port === ENVD_PORT) throw new GatewayError(400, "only a sandbox's own ports take an upgrade");
    const access = await portAccess(request, target);
    await admit(request, access, () => proxyUpgrade(gateway, request, socket, { vm: access.vm, port: target.port }));
  }

  return {
    onRequest(request, response) {
      const gone = new AbortController();
      response.once("close", () => gone.abort());
      const url = new URL(`http://gateway${request.url?.startsWith("/") ? request.url : "/"}`);
      const call = { request, response, url, signal: gone.signal };
      serve(call).catch((error) => {
        if (response.headersSent) return void response.destroy();
        // The rest of a refused upload is not read.
        if (!request.complete) response.setHeader("connection", "close");
        if (isRpc(call)) return sendConnectError(call, error);
        const failure = describeError(error);
        sendJson(
          response,
          failure.code,
          failure.code === 502 ? { ...failure, sandboxId: targetOf(request)?.id } : failure,
        );
      });
    },
    onUpgrade(request, socket, head) {
      socket.on("error", () => {}).unshift(head);
      upgrade(request, socket).catch((error) => {
        const failure = describeError(error);
        socket.end(
          `HTTP/1.1 ${failure.code} ${STATUS_CODES[failure.code]}\r\nConnection: close\r\n\r\n${JSON.stringify(failure)}`,
        );
      });
    },
  };
}
