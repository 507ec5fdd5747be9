import { setMaxListeners } from "node:events";
import type { Clock } from "../../system/clock.ts";
import type { Api } from "../client/api.ts";
import type { Fence } from "./fence.ts";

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
  /** Set for a leader. `api` already writes through this fence, and writes to any other server must do so too. */
  fence?: Fence;
  onReconciled?(controller: string, outcome: "done" | "outdated" | "failed", seconds: number): void;
}

/** A signal that aborts with its parent, or sooner by `end`. */
export function childScope(parent: AbortSignal): { signal: AbortSignal; end(): void } {
  const child = new AbortController();
  const end = (): void => {
    parent.removeEventListener("abort", end);
    child.abort();
  };
  setMaxListeners(0, child.signal);
  if (parent.aborted) end();
  else parent.addEventListener("abort", end);
  return { signal: child.signal, end };
}
