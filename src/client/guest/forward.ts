// Forwards local ports to a guest's loopback, through its agent.

import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { Duplex } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { KIND } from "../../protocol/guest/frames.ts";
import { isData, receiveMessage, receiveNext } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";
import { unlessAborted } from "../../system/abort.ts";
import { checkOptions, invalid } from "../errors.ts";
import type { GuestConnection } from "./connection.ts";

const BACKLOG = 4096;
const RECONNECT_MS = 200;

export interface PortForward {
  /** 0 takes a free port. */
  local: number;
  guest: number;
  /** The local address to listen on. By default 127.0.0.1. */
  address?: string;
}

export interface Forwarding {
  /** The forwards as they listen, each with its real local port. */
  ports: Required<PortForward>[];
  close(): void;
  /** Resolves after `close`, and rejects if the VM has gone out of reach. */
  ended: Promise<void>;
}

export interface ForwardOptions {
  /** Hears why a connection could not be forwarded. */
  onError?: (error: Error) => void;
}

export function checkForward(port: PortForward): Required<PortForward> {
  checkOptions("a forward", port, ["local", "guest", "address"]);
  const { local, guest, address = "127.0.0.1" } = port;
  const isPort = (number: number): boolean => Number.isInteger(number) && number >= 1 && number <= 65_535;
  if (isPort(guest) && (local === 0 || isPort(local))) return { local, guest, address };
  throw invalid("a forward needs local and guest ports from 1 to 65535; a local port of 0 takes a free one");
}

export async function forwardThroughAgent(
  connection: GuestConnection,
  wanted: Required<PortForward>[],
  { onError }: ForwardOptions,
): Promise<Forwarding> {
  await connection.connect();
  const abort = new AbortController();
  const servers: Server[] = [];
  const ports: Required<PortForward>[] = [];
  const sockets = new Set<Socket>();

  function close(): void {
    abort.abort();
    for (const server of servers) server.close();
    for (const socket of sockets) socket.destroy();
  }

  function serve(socket: Socket, port: number): void {
    sockets.add(socket);
    socket.on("error", () => {}).once("close", () => sockets.delete(socket));
    connection
      .using("tunnel", { port }, undefined, (stream) => relay(socket, stream))
      .catch((error) => {
        if (socket.destroyed) return;
        socket.resetAndDestroy();
        onError?.(error);
      });
  }

  try {
    for (const { address, local, guest } of wanted) {
      const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => serve(socket, guest));
      servers.push(server);
      await once(server.listen({ host: address, port: local, backlog: BACKLOG }), "listening");
      ports.push({ address, guest, local: (server.address() as AddressInfo).port });
    }
  } catch (error) {
    close();
    throw error;
  }
  const ended = untilOutOfReach(connection, abort.signal)
    .catch((error) => (abort.signal.aborted ? undefined : Promise.reject(error)))
    .finally(close);
  ended.catch(() => {});
  return { ports, close, ended };
}

/** Rides out a restart of the host's agent, and a move to another host. */
async function untilOutOfReach(connection: GuestConnection, signal: AbortSignal): Promise<never> {
  for (;;) {
    const channel = await connection.connect(signal);
    const { vm } = connection;
    await unlessAborted(new Promise<void>((resolve) => channel.onClosed(resolve)), signal);
    await delay(RECONNECT_MS, undefined, { signal });
    const lost = await connection.whyLost(vm);
    if (lost) throw lost;
  }
}

async function relay(socket: Socket, stream: Stream): Promise<void> {
  socket.once("close", () => {
    if (socket.errored || !socket.readableEnded) stream.close();
  });
  if (socket.destroyed) return;
  await receiveMessage(stream);
  const sent = sendAll(socket, stream).catch(() => {});
  for (let next = await receiveNext(stream); isData(next); next = await receiveNext(stream)) {
    const { payload } = next;
    await new Promise((written) => socket.write(payload, written));
  }
  socket.end();
  await sent;
  // The guest closes the stream once it has passed everything on.
  await stream.ended;
}

async function sendAll(socket: Socket, stream: Stream): Promise<void> {
  for await (const chunk of socket.iterator({ destroyOnReturn: false })) await stream.send(KIND.data, chunk);
  await stream.send(KIND.end);
}

export async function connectThroughAgent(connection: GuestConnection, port: number): Promise<Duplex> {
  const stream = await connection.open("tunnel", { port });
  await receiveMessage(stream).catch((error) => {
    stream.close();
    throw error;
  });
  const tunnel = new Duplex({
    read() {
      receiveNext(stream).then(
        (next) => tunnel.push(isData(next) ? next.payload : null),
        (error) => tunnel.destroy(error),
      );
    },
    write: (chunk, _encoding, done) => void stream.send(KIND.data, chunk).then(() => done(), done),
    final: (done) =>
      void stream.send(KIND.end).then(
        () => done(),
        () => done(),
      ),
    destroy(error, done) {
      stream.close();
      done(error);
    },
  });
  return tunnel;
}
