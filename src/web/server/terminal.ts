// Relays a login shell, on a terminal of its own, between a guest's agent and a WebSocket.
import { EventEmitter, once } from "node:events";
import type { WebSocket } from "ws";
import type { GuestProcess, TerminalSize } from "../../client/command.ts";
import { GuestConnection } from "../../client/guest/connection.ts";
import { startProcess } from "../../client/guest/processes.ts";
import type { Session } from "../../client/session.ts";
import { MIB } from "../../system/quantity.ts";
import type { Target, TerminalControl } from "../protocol.ts";
import { loginUser } from "../vm-state.ts";
import { machineAt } from "./actions.ts";
import { terminalControl } from "./requests.ts";
import { closeAsFailed } from "./streams.ts";

/** A guest that prints faster than the page draws is made to wait, so that Ctrl-C takes effect at once. */
const MOST_UNDRAWN_BYTES = 256 * 1024;
/** The socket also carries resizes, so it can't be paused while the guest reads no input. */
const MOST_UNREAD_BYTES = 32 * MIB;

/** The first message is empty, and says that the shell runs. The socket closes normally when the shell exits. */
export async function relayTerminal(socket: WebSocket, session: Session, target: Target & TerminalSize): Promise<void> {
  const closed = new AbortController();
  socket.on("close", () => closed.abort());
  let shell: GuestProcess | undefined;
  try {
    shell = await openShell(session, target, closed.signal);
    closed.signal.throwIfAborted();
    await converse(socket, shell, closed.signal);
    socket.close(1000);
  } catch (error) {
    shell?.disconnect();
    closeAsFailed(socket, error);
  }
}

/** As `Vm.spawn` does, but that takes no empty command, which is how the agent is asked for the user's own shell. */
async function openShell(session: Session, target: Target & TerminalSize, signal: AbortSignal): Promise<GuestProcess> {
  const vm = await machineAt(session, target);
  const connection = new GuestConnection({
    session,
    current: () => vm.object,
    waitUntilReady: (signal) => vm.waitUntilReady({ signal }),
  });
  await connection.connect(signal);
  const tty = { cols: target.cols, rows: target.rows };
  return startProcess(connection, [], { tty, user: loginUser(vm.object), session: true });
}

async function converse(socket: WebSocket, shell: GuestProcess, closed: AbortSignal): Promise<void> {
  const page = new EventEmitter();
  let undrawnBytes = 0;

  function obey(control: TerminalControl): void {
    // If the guest is out of reach, the shell's end says so.
    if (control.type === "resize") return void shell.resize(control).catch(() => {});
    undrawnBytes -= control.bytes;
    page.emit("drawn");
  }

  // This hangs the terminal up, as closing an SSH client does.
  socket.on("close", () => shell.disconnect());
  socket.on("message", (data, isBinary) => {
    const control = isBinary ? undefined : readControl(data.toString());
    if (control) obey(control);
    else if (!isBinary) closeAsFailed(socket, "the page sent a message that the terminal does not know");
    else if (shell.stdin.writableLength > MOST_UNREAD_BYTES) closeAsFailed(socket, "the guest does not read its input");
    else if (shell.stdin.writable) shell.stdin.write(data);
  });
  socket.send(Buffer.alloc(0));
  for await (const chunk of shell.stdout) {
    undrawnBytes += chunk.length;
    socket.send(chunk);
    while (undrawnBytes > MOST_UNDRAWN_BYTES) await once(page, "drawn", { signal: closed });
  }
  await shell.exited;
}

function readControl(text: string): TerminalControl | undefined {
  try {
    return terminalControl.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
