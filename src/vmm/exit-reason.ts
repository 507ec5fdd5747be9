import { join } from "node:path";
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
  return { cleanExit: driver.explainCleanExit(words), words, ...more };
}
