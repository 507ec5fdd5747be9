// What the serial console and the terminal share: xterm.js, and the way its keys reach a socket.
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { admitXtermStyles } from "./xterm-styles.ts";

const PASTE_CHUNK_BYTES = 64 * 1024;

admitXtermStyles();

export interface Xterm {
  terminal: Terminal;
  fit: FitAddon;
}

export function createXterm(): Xterm {
  const terminal = new Terminal({
    scrollback: 10_000,
    fontSize: 13,
    fontFamily: getComputedStyle(document.body).getPropertyValue("--mono"),
    theme: { background: "#121110", foreground: "#e7e5e4", cursor: "#fb923c" },
    // A guest's output stays text, so its links lead nowhere.
    linkHandler: { activate() {} },
  });
  terminal.attachCustomKeyEventHandler((event) => !(event.ctrlKey && event.key === "c" && terminal.hasSelection()));
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  return { terminal, fit };
}

export function sendKeys(socket: WebSocket | undefined, bytes: Uint8Array<ArrayBuffer>): void {
  for (let at = 0; at < bytes.length && socket?.readyState === WebSocket.OPEN; at += PASTE_CHUNK_BYTES)
    socket.send(bytes.subarray(at, at + PASTE_CHUNK_BYTES));
}

/** Shows a terminal at the size of its place, and gives it the focus. The terminal may have been shown before. */
export function XtermView({ of: { terminal, fit } }: { of: Xterm }): VNode {
  const place = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!place.current) return undefined;
    if (terminal.element) place.current.append(terminal.element);
    else terminal.open(place.current);
    fit.fit();
    terminal.focus();
    const resizes = new ResizeObserver(() => fit.fit());
    resizes.observe(place.current);
    return () => resizes.disconnect();
  }, [terminal]);
  return <div class="serial" ref={place} />;
}
