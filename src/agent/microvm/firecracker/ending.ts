// On x86 Firecracker exits with 0 for a reboot and a panic alike, and has no power switch: a guest
// that powers off only halts. The kernel's last words on the console tell the three apart.
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { readTail } from "../../../system/tail.ts";
import type { Farewell } from "../driver.ts";
import { PID_FILE } from "../launch.ts";
import { describeInstance } from "./api.ts";
import { CONSOLE_LINK } from "./jail.ts";

const HALT = /reboot: (System halted|Power down|Power off not available: System halted instead)\s*$/;
const RESTART = /reboot: Restarting system/;
const PANIC = /Kernel panic - not syncing.*/;

export function explainConsole(printed: string): Partial<Farewell> {
  if (HALT.test(printed)) return { cleanExit: "poweroff", halted: true };
  const last = printed.split("\n").findLast((line) => RESTART.test(line) || PANIC.test(line));
  const panic = PANIC.exec(last ?? "")?.[0];
  return panic ? { cleanExit: "stopped", words: panic.trim() } : {};
}

export async function saysHalted(folder: string): Promise<boolean> {
  return HALT.test(await readTail(join(folder, CONSOLE_LINK), 256));
}

export async function cutPower(folder: string): Promise<void> {
  const pid = Number(await readFile(join(folder, PID_FILE), "utf8"));
  if (!Number.isInteger(pid) || pid <= 1) throw new Error(`${join(folder, PID_FILE)} holds no pid`);
  // While it answers, its pid can't have gone to another process.
  await describeInstance(folder, basename(folder));
  process.kill(pid, "SIGKILL");
}
