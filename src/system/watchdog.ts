// Ends a process of hearth's that is stopped or hangs, so that its supervisor starts another.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { NATIVE_ENVIRONMENT, requireNative } from "./native.ts";

const DEFAULT_SECONDS = 30;
const HEARTBEATS_PER_LIMIT = 6;

/** How long a component may show no sign of life. 0 means for ever. */
export function watchdogSeconds(): number {
  const setting = process.env.HEARTH_WATCHDOG_SECONDS || `${DEFAULT_SECONDS}`;
  if (/^\d+$/.test(setting)) return Number(setting);
  throw new Error(`HEARTH_WATCHDOG_SECONDS must be a whole number, but is "${setting}"`);
}

/** Has another process watch this one's event loop. */
export function startOwnWatchdog(): void {
  const seconds = watchdogSeconds();
  if (seconds === 0) return;
  const args = ["supervise", "heartbeat", `${process.pid}`, `${seconds}`];
  const watchdog = spawn(requireNative(), args, { env: NATIVE_ENVIRONMENT, stdio: ["pipe", "ignore", "inherit"] });
  watchdog.stdin.on("error", () => {});
  setInterval(() => watchdog.stdin.write("."), (seconds * 1000) / HEARTBEATS_PER_LIMIT).unref();
  (watchdog.stdin as Socket).unref();
  watchdog.unref();
}
