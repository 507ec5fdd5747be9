// Relays a console, a screen or a log between an agent and a WebSocket.
import { Duplex, type Readable } from "node:stream";
import type { WebSocket } from "ws";
import { HostProcesses } from "../../api/kinds.ts";
import { Hearth } from "../../client/hearth.ts";
import type { Session } from "../../client/session.ts";
import { messageOf } from "../../system/errors.ts";
import { runKey, STREAM_FAILED, type Target } from "../protocol.ts";
import { machineAt, present } from "./actions.ts";

const lastBytes = 256 * 1024;
/** The WebSocket protocol's own limit. */
const MOST_REASON_BYTES = 123;

type Open = (session: Session, target: Target & { run?: string }) => Promise<Readable>;

export const STREAM_PATHS = new Map<string, Open>([
  [
    "/api/console",
    async (session, target) => {
      const vm = await machineAt(session, target);
      const stream = await vm.console({ lastBytes });
      // The page must know whose output it gets, since a live migration leaves the earlier output behind.
      if (runKey(vm.object) === target.run) return stream;
      stream.destroy();
      throw new Error(`VM "${vm.name}" has just moved or restarted`);
    },
  ],
  ["/api/screen", async (session, target) => (await machineAt(session, target)).screen()],
  [
    "/api/vm-log",
    async (session, target) => {
      const vm = await machineAt(session, target);
      // Following a Pending VM would first wait for it, with nothing to show.
      return vm.logs({ lastBytes, follow: vm.object.status?.phase !== "Pending" });
    },
  ],
  [
    "/api/process-log",
    async (session, target) => {
      const { name, namespace = "" } = (await present(session.api, HostProcesses, target)).metadata;
      return new Hearth({ ...session, namespace }).processLogs(name, { lastBytes, follow: true });
    },
  ],
]);

/** Each way goes only as fast as its reader. The first message is empty, and says that the stream is open. */
export async function relay(socket: WebSocket, opening: Promise<Readable>): Promise<void> {
  socket.pause();
  try {
    const stream = await opening.finally(() => socket.resume());
    if (socket.readyState !== socket.OPEN) return void stream.destroy();
    socket.on("close", () => stream.destroy());
    if (stream instanceof Duplex) {
      stream.on("drain", () => socket.resume()).on("close", () => socket.resume());
      socket.on("message", (data) => !stream.writable || stream.write(data) || socket.pause());
    }
    socket.send(Buffer.alloc(0));
    for await (const chunk of stream) await new Promise((resolve) => socket.send(chunk, resolve));
    socket.close(1000);
  } catch (error) {
    closeAsFailed(socket, error);
  }
}

export function closeAsFailed(socket: WebSocket, cause: unknown): void {
  socket.close(STREAM_FAILED, shortened(messageOf(cause)));
}

function shortened(text: string): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MOST_REASON_BYTES));
  return text.slice(0, read);
}
