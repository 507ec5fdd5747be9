import { setMaxListeners } from "node:events";
import { Volumes } from "../../src/api/kinds.ts";
import { keyFor } from "../../src/api/meta.ts";
import type { Api } from "../../src/kube/client/api.ts";
import type { Runtime } from "../../src/kube/runtime/runtime.ts";
import { MemoryApi } from "./stand-ins/api.ts";
import { SteppedClock, Timeline } from "./timeline.ts";

/** A runtime on a stepped clock and an in-memory API server, for testing one piece of machinery by itself. */
export function bench() {
  const timeline = new Timeline();
  const clock = new SteppedClock(timeline);
  const server = new MemoryApi(clock);
  const abort = new AbortController();
  setMaxListeners(0, abort.signal);
  const verbs = ["get", "list", "watch", "create", "patch", "replaceStatus", "delete"] as const;
  /** The runtime's way to the server. A test may replace any of its calls. */
  const api = Object.fromEntries(verbs.map((verb) => [verb, server[verb].bind(server)])) as unknown as Api;
  const runtime: Runtime = { api, clock, log: { info() {}, warn() {} }, signal: abort.signal };
  return {
    clock,
    server,
    api,
    runtime,
    abort,
    advance: (ms = 0) => timeline.advance(ms),
    create: (name: string, metadata = {}) =>
      server.create(Volumes, { metadata: { name, namespace: "default", ...metadata }, spec: { size: "1Gi" } }),
    edit: (name: string, patch: object = { spec: { size: "2Gi" } }) =>
      server.patch(Volumes, keyFor(name, "default"), patch),
    live: (name: string) => server.peek(Volumes, keyFor(name, "default")),
  };
}

export const unreachable = (): Promise<never> => Promise.reject(new Error("unreachable"));
export const forever = (): Promise<never> => new Promise(() => {});
