import type { EventEmitter } from "node:events";
import { createConnection } from "node:net";
import { join } from "node:path";

const HELLO_TIMEOUT_MS = 5000;
const CALL_TIMEOUT_MS = 25_000;
const METHOD_CALL = 1;
const SIGNAL = 4;

export const BUS_DAEMON = {
  destination: "org.freedesktop.DBus",
  path: "/org/freedesktop/DBus",
  interface: "org.freedesktop.DBus",
};

export interface Message {
  destination?: string;
  path: string;
  interface: string;
  member: string;
  signature?: string;
  body?: unknown[];
}

/** One connection. After it is lost, every call rejects. */
export interface Bus {
  /** Rejects with the D-Bus error's name as `code` when the other side refuses. */
  call(message: Message, timeoutMs?: number): Promise<unknown>;
  close(): void;
}

export interface BusListener {
  onSignal(signal: Message): void;
  onLost(): void;
}

/** What we use of the library, whose own types leave it out. */
interface Library {
  createConnection(options: object): EventEmitter & { message(message: object): void };
}

export function isSystemScope(): boolean {
  return process.getuid?.() === 0;
}

export function userRuntimeFolder(): string {
  return process.env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`;
}

/** Connects to the system bus as root, and otherwise to the user's. An idle connection keeps no process alive. */
export async function connectBus(listener: BusListener): Promise<Bus> {
  const library = (await import("@homebridge/dbus-native")).default as unknown as Library;
  const path = isSystemScope() ? "/run/dbus/system_bus_socket" : join(userRuntimeFolder(), "bus");
  const socket = createConnection(path).unref();
  const connection = library.createConnection({ stream: socket, authMethods: ["EXTERNAL"] });
  const waiting = new Map<number, (error: Error | undefined, value?: unknown) => void>();
  let serial = 0;
  let lost: Error | undefined;

  function lose(cause: string): void {
    if (lost) return;
    lost = new Error(`systemd can't be reached at ${path}: ${cause}`);
    socket.destroy();
    for (const settle of waiting.values()) settle(lost);
    listener.onLost();
  }

  function call(message: Message, timeoutMs = CALL_TIMEOUT_MS): Promise<unknown> {
    return new Promise((done, fail) => {
      if (lost) return fail(lost);
      const id = ++serial;
      connection.message({ ...message, type: METHOD_CALL, serial: id });
      const timer = setTimeout(() => lose(`no answer to ${message.member} in ${timeoutMs / 1000} s`), timeoutMs);
      waiting.set(id, (error, value) => {
        clearTimeout(timer);
        waiting.delete(id);
        if (error) fail(error);
        else done(value);
      });
    });
  }

  socket.on("close", () => lose("the bus closed the connection"));
  connection.on("error", (error: Error) => lose(error.message));
  connection.on("message", (message: Message & { type: number; replySerial?: number; errorName?: string }) => {
    if (message.type === SIGNAL) return listener.onSignal(message);
    const [value] = message.body ?? [];
    const error = message.errorName ? Object.assign(new Error(`${value}`), { code: message.errorName }) : undefined;
    waiting.get(message.replySerial ?? 0)?.(error, value);
  });
  try {
    await call({ ...BUS_DAEMON, member: "Hello" }, HELLO_TIMEOUT_MS);
  } catch (error) {
    lose("it refused this user");
    throw error;
  }
  return { call, close: () => lose("the connection was let go") };
}
