// Watches a file or folder in a guest.
import { receiveMessage } from "../../protocol/guest/messages.ts";
import type { GuestConnection } from "./connection.ts";

const KINDS = ["create", "write", "chmod", "rename", "remove"] as const;

export interface WatchEvent {
  /** As node:fs has it. */
  eventType: "rename" | "change";
  /** "rename" is for the old name, and a "create" follows for the new one. */
  kind: (typeof KINDS)[number];
  /** Relative to the watched folder. */
  filename: string;
}

export interface Watcher extends AsyncIterable<WatchEvent> {
  /** Ends the iteration. So does leaving the loop. */
  close(): void;
}

export async function watchPath(
  connection: GuestConnection,
  request: object,
  signal: AbortSignal | undefined,
): Promise<Watcher> {
  const stream = await connection.open("watch", request, signal);
  let isClosed = false;

  function close(): void {
    isClosed = true;
    signal?.removeEventListener("abort", close);
    stream.close();
  }

  async function* events(): AsyncGenerator<WatchEvent> {
    try {
      for (;;) {
        const message = await receiveMessage(stream);
        const kind = KINDS.find((known) => known === message.text("kind")) ?? "write";
        const eventType = kind === "write" || kind === "chmod" ? "change" : "rename";
        yield { eventType, kind, filename: message.text("filename") };
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!isClosed) throw error;
    } finally {
      close();
    }
  }

  signal?.addEventListener("abort", close);
  await receiveMessage(stream).catch((error) => {
    close();
    throw signal?.reason ?? error;
  });
  return { close, [Symbol.asyncIterator]: events };
}
