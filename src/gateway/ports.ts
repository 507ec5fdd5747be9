// A guest's own ports, at PORT-ID.DOMAIN.

import { once } from "node:events";
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { hasCode, messageOf } from "../system/errors.ts";
import type { Gateway } from "./context.ts";
import { isPaused } from "./envd/access.ts";
import { GatewayError } from "./errors.ts";
import type { Call } from "./http.ts";
import { header } from "./http.ts";
import { recordOf, stateOf } from "./record.ts";

export const TRAFFIC_TOKEN = "e2b-traffic-access-token";
const HOP_BY_HOP = ["connection", "keep-alive", "transfer-encoding", "upgrade"];

function without(headers: IncomingHttpHeaders, names: string[]): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
}

/** Traffic resumes a paused sandbox, unless it was made with autoResume off, or paused without its memory. */
async function openPort({ sandboxes, guests }: Gateway, found: VirtualMachine, port: number): Promise<Duplex> {
  const isRunning = stateOf(found) === "running";
  if (
    !isRunning &&
    (recordOf(found).autoResume === false || found.spec.action === "stop" || found.status?.phase === "Stopped")
  )
    throw isPaused();
  return guests
    .of(isRunning ? found : await sandboxes.wake(found))
    .vm.connect(port)
    .catch((error) => {
      throw hasCode(error, "ECONNREFUSED")
        ? new GatewayError(502, `The sandbox is running but port ${port} is not open`)
        : error;
    });
}

function headersFor(request: IncomingMessage, vm: VirtualMachine, port: number): IncomingHttpHeaders {
  const host = recordOf(vm).maskRequestHost?.replaceAll(/\$\{PORT\}/g, `${port}`) ?? request.headers.host;
  // A guest's server may have API keys of its own, but must never see one of the gateway's.
  const hidden = [TRAFFIC_TOKEN, ...(header(request, "x-api-key")?.startsWith("e2b_") ? ["x-api-key"] : [])];
  return { ...without(request.headers, hidden), host };
}

export async function proxyRequest(
  gateway: Gateway,
  { request, response, signal }: Call,
  vm: VirtualMachine,
  port: number,
): Promise<void> {
  const tunnel = await openPort(gateway, vm, port);
  const headers = { ...without(headersFor(request, vm, port), ["keep-alive", "upgrade"]), connection: "close" };
  const inner = httpRequest({
    method: request.method,
    path: request.url,
    headers,
    signal,
    createConnection: () => tunnel as Socket,
  });
  try {
    request.pipe(inner.on("error", () => {}));
    const [answer] = (await once(inner, "response").catch((error) => {
      throw new GatewayError(502, `port ${port} of the sandbox did not answer: ${messageOf(error)}`);
    })) as [IncomingMessage];
    response.writeHead(answer.statusCode ?? 502, without(answer.headers, HOP_BY_HOP)).flushHeaders();
    await pipeline(answer, response);
  } finally {
    tunnel.destroy();
  }
}

/** For a WebSocket. After the request, bytes pass as they are. */
export async function proxyUpgrade(
  gateway: Gateway,
  request: IncomingMessage,
  socket: Duplex,
  { vm, port }: { vm: VirtualMachine; port: number },
): Promise<void> {
  const tunnel = await openPort(gateway, vm, port);
  const lines = Object.entries(headersFor(request, vm, port)).map(([name, value]) => `${name}: ${value}`);
  tunnel.write(Buffer.from([`${request.method} ${request.url} HTTP/1.1`, ...lines, "", ""].join("\r\n"), "latin1"));
  await Promise.all([pipeline(socket, tunnel), pipeline(tunnel, socket)]).catch(() => {});
}
