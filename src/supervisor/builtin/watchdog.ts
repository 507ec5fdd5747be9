import { rm } from "node:fs/promises";
import { join } from "node:path";
import { requireProgram } from "../../system/run.ts";
import { isActive, type SupervisorOptions } from "../supervisor.ts";
import { installProgram } from "../unit-program.ts";
import { waitBriefly } from "../unit-wait.ts";
import { reachShim } from "./shim.ts";
import { inspectUnit, removeUnit, startUnit, stopUnit } from "./units.ts";

/** No unit of a caller's can have this name. */
export const WATCHDOG = ".warden";

/** Revives a watchdog that was started, if both it and its shim have died. Returns whether there is a watchdog. */
export async function reviveWatchdog(folder: string): Promise<boolean> {
  return reachShim(folder, WATCHDOG) || isActive(await inspectUnit(folder, WATCHDOG));
}

export async function startWatchdog(options: SupervisorOptions): Promise<void> {
  if (await reviveWatchdog(options.folder)) return;
  const log = logPath(options.folder);
  await startUnit(options, {
    name: WATCHDOG,
    argv: [requireProgram("perl"), await installProgram(options.folder), "warden", options.folder, WATCHDOG],
    env: {},
    workDir: "/",
    restartPolicy: "OnFailure",
    restartKey: "",
    stop: { signal: "SIGTERM", graceSeconds: 1 },
    limits: {},
    output: { stdout: log, stderr: log, capBytes: 65_536 },
  });
}

export async function removeWatchdog(folder: string): Promise<void> {
  await stopUnit(folder, WATCHDOG);
  await waitBriefly(async () => !isActive(await inspectUnit(folder, WATCHDOG)), "the warden does not stop");
  await removeUnit(folder, WATCHDOG);
  for (const path of [logPath(folder), `${logPath(folder)}.1`]) await rm(path, { force: true });
}

function logPath(folder: string): string {
  return join(folder, `${WATCHDOG}.log`);
}
