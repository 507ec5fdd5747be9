// The web console's server. It acts with one session's rights, and keeps nothing but what is in memory.
import { randomBytes } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, STATUS_CODES } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { getRequestListener } from "@hono/node-server";
import { type WebSocket, WebSocketServer } from "ws";
import type { Session } from "../../client/session.ts";
import { sleep, systemClock } from "../../system/clock.ts";
import { SUBPROTOCOL } from "../protocol.ts";
import { perform } from "./actions.ts";
import { createApp } from "./app.ts";
import { startFeed } from "./feed.ts";
import { loadFiles } from "./files.ts";
import { authorityOf, checkApiRequest, type Gate, isWildcard } from "./guard.ts";
import { streamTarget, terminalTarget } from "./requests.ts";
import { relay, STREAM_PATHS } from "./streams.ts";
import { createTasks } from "./tasks.ts";
import { relayTerminal } from "./terminal.ts";

const MOST_MESSAGE_BYTES = 2 ** 20;
const TIDY_MS = 5000;

export interface ConsoleOptions {
  address: string;
  /** 0 takes a free one. */
  port: number;
  /** The page begins with the session's namespace, and not with all. */
  oneNamespace: boolean;
}

export async function serveConsole(
  session: Session,
  { address, port, oneNamespace }: ConsoleOptions,
): Promise<{ link: string; close(): Promise<void> }> {
  const files = await loadFiles();
  // An upload takes as long as it takes, so only a request's headers have a deadline.
  const server = createServer({
    keepAlive: true,
    keepAliveInitialDelay: 30_000,
    requestTimeout: 0,
    headersTimeout: 60_000,
  });
  await once(server.listen(port, address), "listening").catch((error) => {
    throw new Error(
      `can't listen on ${authorityOf(address, port)} (${error.code}); choose another --port or --address`,
    );
  });
  const gate: Gate = { address, port: (server.address() as AddressInfo).port, token: randomBytes(32).toString("hex") };
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const tasks = createTasks((...args) => perform(session, ...args));
  const feed = startFeed(session, tasks, oneNamespace, closing.signal);
  const sockets = new WebSocketServer({
    noServer: true,
    maxPayload: MOST_MESSAGE_BYTES,
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  });

  function handlerOf(url = ""): ((socket: WebSocket) => void) | undefined {
    const [path = "", query] = url.split("?");
    if (path === "/api/live") return feed;
    const parameters = Object.fromEntries(new URLSearchParams(query));
    if (path === "/api/terminal") {
      const { data } = terminalTarget.safeParse(parameters);
      return data && ((socket) => void relayTerminal(socket, session, data));
    }
    const open = STREAM_PATHS.get(path);
    const { data } = streamTarget.safeParse(parameters);
    return open && data && ((socket) => void relay(socket, open(session, data)));
  }

  function onUpgrade(request: IncomingMessage, connection: Duplex, head: Buffer): void {
    connection.on("error", () => {});
    const refusal = checkApiRequest(gate, request);
    const handle = refusal ? undefined : handlerOf(request.url);
    if (handle) {
      sockets.handleUpgrade(request, connection, head, (socket) => handle(socket.on("error", () => {})));
      return;
    }
    const { status, message } = refusal ?? { status: 404, message: "there is no such stream" };
    const answer = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${message}\n`;
    connection.end(answer, () => connection.destroy());
  }

  const app = createApp(session, gate, files, tasks);
  server.on("request", getRequestListener(app.fetch, { overrideGlobalObjects: false })).on("upgrade", onUpgrade);
  return {
    link: `http://${authorityOf(isWildcard(address) ? "127.0.0.1" : address, gate.port)}/?token=${gate.token}`,
    async close() {
      server.close().closeAllConnections();
      for (const socket of sockets.clients) socket.terminate();
      await Promise.race([tasks.close(), sleep(systemClock, TIDY_MS, closing.signal)]);
      closing.abort();
    },
  };
}
