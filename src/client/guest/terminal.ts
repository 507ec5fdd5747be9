// Runs a command in a guest on this process's own standard streams, as ssh does.
import { Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { CommandOptions, TerminalSize } from "../command.ts";
import { HearthError } from "../errors.ts";
import type { GuestConnection } from "./connection.ts";
import { startProcess } from "./processes.ts";

/** As timeout(1) exits. */
export const TIMED_OUT_STATUS = 124;

export interface AttachOptions extends CommandOptions {
  /** By default, only a shell gets a terminal, and only if this process's input is one. */
  tty?: boolean;
  /** Opens a login session, where the guest has logind. By default it does. */
  session?: boolean;
}

export function wantsTerminal(argv: string[], { tty }: AttachOptions): boolean {
  return tty ?? (argv.length === 0 && process.stdin.isTTY === true);
}

export async function attachThroughAgent(
  connection: GuestConnection,
  argv: string[],
  options: AttachOptions,
): Promise<number> {
  const { stdin, stdout, stderr } = process;
  const tty = wantsTerminal(argv, options) && ownSize();
  const env = { TERM: tty ? process.env.TERM : undefined, ...options.env };
  const guest = await startProcess(connection, argv, { session: true, ...options, env, tty });
  const isRaw = tty !== false && stdin.isTTY;
  const resize = (): void => void guest.resize(ownSize()).catch(() => {});
  let hasLeft = false;
  if (isRaw) {
    stdin.setRawMode(true);
    stdin.pipe(watchForEscape(leave)).pipe(guest.stdin);
  } else stdin.pipe(guest.stdin);
  if (tty) process.on("SIGWINCH", resize);

  function leave(): void {
    hasLeft = true;
    guest.disconnect();
  }

  try {
    await Promise.all([pipeline(guest.stdout, stdout, { end: false }), pipeline(guest.stderr, stderr, { end: false })]);
    const status = await guest.exited;
    return guest.timedOut ? TIMED_OUT_STATUS : status;
  } catch (error) {
    guest.disconnect();
    throw hasLeft ? new HearthError("ConnectionLost", "you closed the connection") : error;
  } finally {
    process.off("SIGWINCH", resize);
    if (isRaw) stdin.setRawMode(false);
    stdin.unpipe().pause();
    // A pipe or socket that stays open would keep this process alive.
    stdin.unref?.();
  }
}

function ownSize(): TerminalSize {
  const terminal = [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
  return { cols: terminal?.columns || 80, rows: terminal?.rows || 24 };
}

/** As in ssh, "~." at the start of a line leaves, and "~~" there sends one tilde. */
function watchForEscape(leave: () => void): Transform {
  let state: "lineStart" | "afterTilde" | "inLine" = "lineStart";
  return new Transform({
    transform(chunk: Buffer, _encoding, next) {
      let passed = "";
      for (const key of chunk.toString("latin1")) {
        if (state === "afterTilde" && key === ".") return leave();
        if (state === "lineStart" && key === "~") {
          state = "afterTilde";
          continue;
        }
        passed += state === "afterTilde" && key !== "~" ? `~${key}` : key;
        state = key === "\r" || key === "\n" ? "lineStart" : "inLine";
      }
      next(null, Buffer.from(passed, "latin1"));
    },
  });
}
