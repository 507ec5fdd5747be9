import { rm } from "node:fs/promises";
import { join } from "node:path";
import { NATIVE_ENVIRONMENT } from "../../system/native.ts";
import { oneAtATime } from "../../system/serial.ts";
import { isActive, type SupervisorOptions } from "../supervisor.ts";
import { installProgram } from "../unit-program.ts";
import { readRecord } from "../unit-record.ts";
import { waitBriefly } from "../unit-wait.ts";
import { reachShim } from "./shim.ts";
import { inspectUnit, removeUnit, startUnit, stopUnit } from "./units.ts";

/** No unit of a caller's can have this name. */
export const WATCHDOG = ".warden";

/** Revives a watchdog that was started, if both it and its shim have died. Returns whether there is a watchdog. */
export async function reviveWatchdog(folder: string): Promise<boolean> {
  return reachShim(folder, WATCHDOG) || isActive(await inspectUnit(folder, WATCHDOG));
}

const serially = oneAtATime();

/** Replaces a watchdog that another version of hearth started, since that may be unable to revive this one's shims. */
export function startWatchdog(options: SupervisorOptions): Promise<void> {
  return serially(async () => {
    const program = await installProgram(options.folder);
    if (await reviveWatchdog(options.folder)) {
      if ((await readRecord(options.folder, WATCHDOG))?.program === program) return;
      await stopWatchdog(options.folder, program);
    }
    await startNewWatchdog(options, program);
  });
}

/** Another process may start one from the program `successor` before this one has seen the old one end. */
async function stopWatchdog(folder: string, successor?: string): Promise<void> {
  await stopUnit(folder, WATCHDOG);
  const hasGone = async (): Promise<boolean> =>
    !isActive(await inspectUnit(folder, WATCHDOG)) || (await readRecord(folder, WATCHDOG))?.program === successor;
  await waitBriefly(hasGone, "the watchdog does not stop");
}

async function startNewWatchdog(options: SupervisorOptions, program: string): Promise<void> {
  const log = logPath(options.folder);
  await startUnit(options, {
    name: WATCHDOG,
    argv: [program, "supervise", "watchdog", options.folder, WATCHDOG],
    env: NATIVE_ENVIRONMENT,
    workDir: "/",
    restartPolicy: "OnFailure",
    restartKey: "",
    stop: { signal: "SIGTERM", graceSeconds: 1 },
    limits: {},
    output: { stdout: log, stderr: log, capBytes: 65_536 },
  });
}

export async function removeWatchdog(folder: string): Promise<void> {
  await stopWatchdog(folder);
  await removeUnit(folder, WATCHDOG);
  for (const path of [logPath(folder), `${logPath(folder)}.1`]) await rm(path, { force: true });
}

function logPath(folder: string): string {
  return join(folder, `${WATCHDOG}.log`);
}
