// On x86 Firecracker exits with 0 for a reboot and a panic alike, and has no power switch: a guest
// that powers off only halts. The kernel's last lines on the console tell the three apart.
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { readTail } from "../../system/tail.ts";
import type { ExitReason } from "../driver.ts";
import { PID_FILE } from "../launch.ts";
import { describeInstance } from "./api.ts";
import { askGuest } from "./control.ts";
import { CONSOLE_LINK } from "./jail.ts";
import { threadStatuses } from "./threads.ts";

const HALT = /reboot: (System halted|Power down|Power off not available: System halted instead)\s*$/;
const RESTART = /reboot: Restarting system/;
const PANIC = /Kernel panic - not syncing.*/;
const LOG_ENTRY = /^\S+ \[[^\]]+\] (?!Firecracker exiting)(?:RunWithApiError error: )?(.+)$/gm;

export function explainEnding(printed: string, logged: string): Partial<ExitReason> {
  if (HALT.test(printed)) return { cleanExit: "poweroff", halted: true };
  const last = printed.split("\n").findLast((line) => RESTART.test(line) || PANIC.test(line));
  const panic = last?.match(PANIC)?.[0];
  if (panic) return { cleanExit: "stopped", words: panic.trim() };
  // Firecracker repeats a fatal error outside its log, in a form for its developers. The jailer has only that form.
  const entries = [...logged.matchAll(LOG_ENTRY)].map(([, text]) => text);
  return entries.length > 0 ? { words: entries.slice(-2).join("; ") } : {};
}

export async function saysHalted(folder: string): Promise<boolean> {
  return HALT.test(await readTail(join(folder, CONSOLE_LINK), 256));
}

/** Any program in the guest may print the kernel's halt message, so the kernel must also have stopped answering. */
export async function hasHalted(folder: string): Promise<boolean> {
  if (!(await saysHalted(folder)) || (await askGuest(folder, "ping")) !== "silent") return false;
  // A guest that is only starved of CPU or disk does not answer either, but one of its threads is runnable or waiting
  // for I/O.
  const threads = await threadStatuses(await pidOf(folder));
  if (!threads.every((status) => /^State:\s+[SI]/m.test(status))) return false;
  return (await describeInstance(folder, basename(folder))).state === "Running" && saysHalted(folder);
}

export async function cutPower(folder: string): Promise<void> {
  const pid = await pidOf(folder);
  // While Firecracker answers, its pid can't have gone to another process.
  await describeInstance(folder, basename(folder));
  process.kill(pid, "SIGKILL");
}

async function pidOf(folder: string): Promise<number> {
  const pid = Number(await readFile(join(folder, PID_FILE), "utf8"));
  if (!Number.isInteger(pid) || pid <= 1) throw new Error(`${join(folder, PID_FILE)} holds no pid`);
  return pid;
}
