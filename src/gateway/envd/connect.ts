// The Connect protocol over HTTP/1.1, with JSON: unary calls, and streams from the server.

import { once } from "node:events";
import { hasCode } from "../../system/errors.ts";
import { connectError, describeError, GatewayError } from "../errors.ts";
import type { Call } from "../http.ts";
import { header, parseJson, readBody, sendJson } from "../http.ts";
import type { Guest } from "./guests.ts";

const END_OF_STREAM = 2;
const ENVELOPE_BYTES = 5;
const KEEP_ALIVE_MS = 30_000;

export interface RpcCall {
  guest: Guest;
  /** The user that the caller named, if any. */
  user?: string;
  message: unknown;
  timeoutMs?: number;
  signal: AbortSignal;
}

export type Method =
  | { unary(call: RpcCall): Promise<object> }
  /** `send` resolves when the caller has room for more. `keepAlive` is the message that says nothing. */
  | { stream(call: RpcCall, send: (message: object) => Promise<void>): Promise<void>; keepAlive: object };

function envelope(flags: number, message: object): Buffer {
  const text = Buffer.from(JSON.stringify(message));
  const head = Buffer.alloc(ENVELOPE_BYTES, flags);
  head.writeUInt32BE(text.length, 1);
  return Buffer.concat([head, text]);
}

export function sendConnectError({ response }: Call, error: unknown): void {
  sendJson(response, describeError(error).code, connectError(error));
}

export async function serveRpc(call: Call, guest: Guest, method: Method): Promise<void> {
  const { request, response } = call;
  if (!header(request, "content-type")?.includes("json"))
    throw new GatewayError(501, "hearth's gateway speaks Connect only with JSON");
  const body = await readBody(request);
  const timeoutMs = Number(header(request, "connect-timeout-ms")) || undefined;
  const basic = header(request, "authorization")?.replace(/^Basic /, "");
  const user = basic && Buffer.from(basic, "base64").toString().replace(/:.*/s, "");
  if ("unary" in method) {
    return sendJson(
      response,
      200,
      await method.unary({ guest, user, message: parseJson(body), timeoutMs, signal: call.signal }),
    );
  }
  const { signal } = call;
  response.writeHead(200, { "content-type": "application/connect+json" });
  const keepingAlive = setInterval(() => response.write(envelope(0, method.keepAlive)), KEEP_ALIVE_MS);
  async function send(message: object): Promise<void> {
    if (!response.write(envelope(0, message))) await once(response, "drain", { signal });
  }
  try {
    await method.stream({ guest, user, message: parseJson(body.subarray(ENVELOPE_BYTES)), timeoutMs, signal }, send);
    response.end(envelope(END_OF_STREAM, {}));
  } catch (error) {
    // The SDKs ask whether the sandbox is still there only if the connection breaks.
    if (hasCode(error, "ConnectionLost")) response.destroy();
    else response.end(envelope(END_OF_STREAM, { error: connectError(error) }));
  } finally {
    clearInterval(keepingAlive);
  }
}
