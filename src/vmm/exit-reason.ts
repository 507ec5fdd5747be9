import { join } from "node:path";
import type { ExitCodes } from "../api/v1alpha1/guest.ts";
import { FAILURE_MARKER } from "../guest/settings.ts";
import { lastWords, readTail } from "../system/tail.ts";
import type { ExitReason, VmmDriver } from "./driver.ts";
import { VMM_LOG } from "./run-plan.ts";

/** Enough for a kernel's panic and the dump that follows it. */
const LAST_PRINTED_BYTES = 16_384;
const LAST_LOGGED_BYTES = 2048;

/** Why a VMM ended, from the ends of its guest's console and of its own log. */
export async function readExitReason(driver: VmmDriver, folder: string, consoleLog: string): Promise<ExitReason> {
  const printed = await readTail(consoleLog, LAST_PRINTED_BYTES);
  const bootFailure = printed.split("\n").find((line) => line.includes(FAILURE_MARKER));
  if (bootFailure) return { cleanExit: "stopped", words: bootFailure.trim() };
  const stderr = join(folder, VMM_LOG);
  const words = await lastWords(stderr, { without: driver.noise });
  const more = driver.explainEnding?.(printed, await readTail(stderr, LAST_LOGGED_BYTES));
  return { cleanExit: driver.explainCleanExit(words), words, exitCodes: exitCodesIn(printed), ...more };
}

/** A guest may power off before its agent is asked. The boot kit's own line comes after all that the program printed. */
function exitCodesIn(printed: string): ExitCodes {
  const codes: ExitCodes = {};
  for (const [, what, status] of printed.matchAll(
    /hearth: (the entrypoint|user data) exited with status (\d{1,3})\b/g,
  )) {
    codes[what === "user data" ? "userData" : "entrypoint"] = Math.min(Number(status), 255);
  }
  return codes;
}
