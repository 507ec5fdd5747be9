// Hands files to the browser's own downloader, which streams them to disk and shows their progress.
//
// A download is a plain GET, which can't carry the token. So the page first asks for a ticket with the token, and the
// ticket then opens that one file, once.
import { randomBytes } from "node:crypto";
import type { ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";

const TICKET_MS = 30_000;

export interface Download {
  name: string;
  /** If it is known, the content must have exactly this size. */
  sizeBytes?: number;
  open(): AsyncIterable<Buffer> | Iterable<Buffer>;
}

export interface Tickets {
  issue(download: Download): string;
  redeem(ticket: string): Download | undefined;
}

export function createTickets(): Tickets {
  const waiting = new Map<string, Download>();
  return {
    issue(download) {
      const ticket = randomBytes(32).toString("hex");
      waiting.set(ticket, download);
      setTimeout(() => waiting.delete(ticket), TICKET_MS).unref();
      return ticket;
    },
    redeem(ticket) {
      const download = waiting.get(ticket);
      waiting.delete(ticket);
      return download;
    },
  };
}

/** It is always an attachment of no type, so the browser never renders what a guest wrote. */
export async function sendDownload(
  response: ServerResponse,
  { name, sizeBytes, open }: Download,
  headers: Record<string, string>,
): Promise<void> {
  const encoded = encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  response.writeHead(200, {
    ...headers,
    "content-type": "application/octet-stream",
    "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
    ...(sizeBytes !== undefined && { "content-length": sizeBytes }),
  });
  response.flushHeaders();
  // A failure breaks the connection, and so the browser marks the download as failed.
  await pipeline(open(), response).catch(() => response.destroy());
}
