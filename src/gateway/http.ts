// One request to the gateway.

import type { IncomingMessage, ServerResponse } from "node:http";
import { formatBytes } from "../system/quantity.ts";
import { GatewayError } from "./errors.ts";
import { LIMITS } from "./limits.ts";

export interface Call {
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  /** Aborts when the caller has gone. */
  signal: AbortSignal;
}

export function header({ headers }: IncomingMessage, name: string): string | undefined {
  return headers[name]?.toString();
}

export async function readBody(request: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > LIMITS.jsonBytes)
      throw new GatewayError(413, `a request may have ${formatBytes(LIMITS.jsonBytes)} at most`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The Python SDK sends null for a field that is not set. */
export function parseJson(body: Buffer): unknown {
  try {
    return body.length === 0 ? {} : (JSON.parse(body.toString(), (_name, value) => value ?? undefined) ?? {});
  } catch {
    throw new GatewayError(400, "the request is not JSON");
  }
}

export function sendJson(response: ServerResponse, status: number, body?: unknown): void {
  if (body === undefined) return void response.writeHead(status).end();
  const text = JSON.stringify(body);
  response
    .writeHead(status, { "content-type": "application/json", "content-length": Buffer.byteLength(text) })
    .end(text);
}
