import { setMaxListeners } from "node:events";
import type { Kind, KubeObject } from "../api/meta.ts";
import type { Clock } from "../system/clock.ts";
import type { Api } from "./api.ts";

export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

/** On kcp: the endpoints that serve tenants' workspaces. Each has resource versions of its own. */
export interface Shards {
  serves(kind: Kind<KubeObject>): boolean;
  /** Calls `listener` with the endpoints, at once and whenever they change. */
  follow(listener: (shards: string[]) => void, signal: AbortSignal): void;
  /** Known for each workspace that an object has been read from. */
  of(workspace: string): string | undefined;
}

/** What every loop needs from the process that runs it. */
export interface Runtime {
  api: Api;
  shards?: Shards;
  clock: Clock;
  log: Logger;
  /** Ends every loop that was started with this runtime. */
  signal: AbortSignal;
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
