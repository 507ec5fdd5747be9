import type { Clock } from "../system/clock.ts";
import type { Api } from "./api.ts";

export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

/** What every loop needs from the process that runs it. */
export interface Runtime {
  api: Api;
  clock: Clock;
  log: Logger;
  /** Ends every loop that was started with this runtime. */
  signal: AbortSignal;
  onReconciled?(controller: string, outcome: "done" | "outdated" | "failed", seconds: number): void;
}
