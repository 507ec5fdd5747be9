// Ends a process of hearth's that is stopped or hangs, so that its supervisor starts another.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { requireProgram } from "./run.ts";

const DEFAULT_SECONDS = 30;
const HEARTBEATS_PER_LIMIT = 6;

/**
 * The script counts its own one-second timeouts and does not read the clock, so a host that stalls as a whole kills
 * nothing.
 */
const SCRIPT = `my ($pid, $limit) = @ARGV;
for (my $missed = 0; $missed < $limit; $missed++) {
  vec(my $input = '', 0, 1) = 1;
  next if select($input, undef, undef, 1) < 1;
  sysread STDIN, my $beats, 4096 or exit;
  $missed = -1;
}
print STDERR "no sign of life for $limit s; ending the process\\n";
kill KILL => $pid if getppid == $pid;`;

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
  const args = ["-e", SCRIPT, `${process.pid}`, `${seconds}`];
  const watchdog = spawn(requireProgram("perl"), args, { stdio: ["pipe", "ignore", "inherit"] });
  watchdog.stdin.on("error", () => {});
  setInterval(() => watchdog.stdin.write("."), (seconds * 1000) / HEARTBEATS_PER_LIMIT).unref();
  (watchdog.stdin as Socket).unref();
  watchdog.unref();
}
