// A VM's login shell. It outlives the tab that shows it, so a command runs on while the user looks at other pages.
import { STREAM_FAILED, type Target, type TerminalControl } from "../../protocol.ts";
import { type Cell, cell } from "../state/cell.ts";
import { openSocket, pathFor } from "../state/server.ts";
import type { StreamState } from "./stream.ts";
import { createXterm, sendKeys, type Xterm } from "./xterm.tsx";

/** Leaves the alternate screen and resets the modes, such as mouse reports, that the last shell's programs set. */
const FRESH_START = "\x1b[?1047l\x1b[?1000l\x1b[!p\r\n";

export interface Shell extends Xterm {
  state: Cell<StreamState>;
  /** Starts a shell, unless one runs. */
  open(): void;
  /** Is told which run is Ready, if any. Each time one becomes so, it gets a shell. */
  follow(run: string | undefined): void;
  /** Call while a tab shows it. Returns the function to call when that tab goes. */
  show(): () => void;
}

/** By their VMs' UIDs. */
const shells = new Map<string, Shell>();

export function shellOf(vm: Target): Shell {
  const shell = shells.get(vm.uid) ?? createShell(vm);
  shells.set(vm.uid, shell);
  return shell;
}

function createShell(vm: Target): Shell {
  const xterm = createXterm();
  const { terminal } = xterm;
  const state = cell<StreamState>({ stage: "absent" });
  let socket: WebSocket | undefined;
  let lastRun: string | undefined;
  let isShown = false;
  /** The shell may have come along, as in a live migration, or its loss may not have been noticed yet. */
  let isOfEarlierRun = false;

  function tell(control: TerminalControl, to = socket): void {
    if (to?.readyState === WebSocket.OPEN) to.send(JSON.stringify(control));
  }

  function type(bytes: Uint8Array<ArrayBuffer>): void {
    if (state.get().stage === "open") sendKeys(socket, bytes);
  }

  function forgetIfOver(): void {
    if (isShown || socket) return;
    shells.delete(vm.uid);
    terminal.dispose();
  }

  function open(): void {
    if (socket) return;
    isOfEarlierRun = false;
    if (state.get().stage === "ended") terminal.write(FRESH_START);
    state.set({ stage: "connecting" });
    const opened = openSocket(pathFor("/api/terminal", vm, { cols: `${terminal.cols}`, rows: `${terminal.rows}` }));
    socket = opened;
    opened.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      if (data.byteLength > 0) {
        terminal.write(new Uint8Array(data), () => tell({ type: "drawn", bytes: data.byteLength }, opened));
        return;
      }
      state.set({ stage: "open" });
      tell({ type: "resize", cols: terminal.cols, rows: terminal.rows });
    };
    opened.onclose = ({ code, reason }) => {
      socket = undefined;
      const cause = code === STREAM_FAILED ? reason : "the connection to the console's server was lost";
      state.set({ stage: "ended", cause: code === 1000 ? undefined : cause });
      if (isOfEarlierRun && isShown && code !== 1000) open();
      forgetIfOver();
    };
  }

  terminal.onData((text) =>
    text === "\r" && state.get().stage === "ended" ? open() : type(new TextEncoder().encode(text)),
  );
  // Some mouse reports are bytes that are not UTF-8.
  terminal.onBinary((text) => type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  terminal.onResize(({ cols, rows }) => tell({ type: "resize", cols, rows }));

  return {
    ...xterm,
    state,
    open,
    follow(run) {
      if (run === lastRun) return;
      lastRun = run;
      if (run && socket) isOfEarlierRun = true;
      else if (run) open();
    },
    show() {
      isShown = true;
      return () => {
        isShown = false;
        forgetIfOver();
      };
    },
  };
}
