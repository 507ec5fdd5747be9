import { setMaxListeners } from "node:events";
import { Leases } from "../../api/kinds.ts";
import type { Key } from "../../api/meta.ts";
import { sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { type Fence, fenceApi } from "./fence.ts";
import { renewLease } from "./lease.ts";
import type { Runtime } from "./runtime.ts";

const LEASE_SECONDS = 15;
const RENEW_EVERY_MS = 4000;
const RETRY_MS = 500;
/** Shorter than the lease, so that a leader has stopped writing before another can begin. */
const TERM_MS = 12_000;

/**
 * Calls `lead` at the start of each term, with a runtime that ends with the term and refuses writes
 * after it, even in a process that resumes after a pause. Others' Leases are timed on this machine's
 * boot clock, so wall clocks need not agree. A process that restarts with the same identity
 * resumes at once, so no two live ones may share one.
 */
export async function runElection(
  runtime: Runtime,
  key: Key,
  identity: string,
  lead: (term: Runtime) => void,
): Promise<void> {
  const { api, clock, log, signal } = runtime;
  let term: Term | undefined;
  let sighting = { version: "", at: 0 };

  /** Whether the Lease is now ours. */
  async function claim(): Promise<boolean> {
    const lease = await api.get(Leases, key);
    if (lease?.spec.holderIdentity && lease.spec.holderIdentity !== identity) {
      term?.end();
      const version = lease.metadata.resourceVersion;
      if (version !== sighting.version) sighting = { version, at: clock.uptimeMs() };
      if (clock.uptimeMs() - sighting.at < (lease.spec.leaseDurationSeconds ?? LEASE_SECONDS) * 1000) return false;
    }
    await renewLease(runtime, key, lease, { holderIdentity: identity, leaseDurationSeconds: LEASE_SECONDS });
    return true;
  }

  signal.addEventListener("abort", () => term?.end());
  let failing = false;
  while (!signal.aborted) {
    const askedAt = clock.uptimeMs();
    try {
      if ((await claim()) && !signal.aborted) {
        if (term?.holds()) term.extend(askedAt + TERM_MS);
        else {
          log.info({ identity }, "leading");
          term = beginTerm(runtime, askedAt + TERM_MS);
          lead(term.runtime);
        }
      }
      failing = false;
    } catch (error) {
      if (!failing) log.warn({ cause: messageOf(error) }, "lease not renewed");
      failing = true;
    }
    // The wait counts from when the request was sent, as the term does, so that a slow server does not use up the
    // term's margin.
    await sleep(clock, failing ? RETRY_MS : Math.max(0, askedAt + RENEW_EVERY_MS - clock.uptimeMs()), signal);
  }
}

interface Term {
  runtime: Runtime;
  holds(): boolean;
  extend(untilMs: number): void;
  end(): void;
}

function beginTerm(runtime: Runtime, firstUntilMs: number): Term {
  const { api, clock } = runtime;
  const abort = new AbortController();
  setMaxListeners(0, abort.signal);
  let untilMs = 0;
  let cancelTimer = (): void => {};
  const end = (): void => {
    cancelTimer();
    abort.abort();
  };
  const extend = (until: number): void => {
    untilMs = until;
    cancelTimer();
    cancelTimer = clock.after(until - clock.uptimeMs(), end);
  };
  const holds = (): boolean => {
    if (clock.uptimeMs() >= untilMs) end();
    return !abort.signal.aborted;
  };
  const fence: Fence = (write) => (holds() ? write() : Promise.reject(new Error("no longer the leader")));
  extend(firstUntilMs);
  return { runtime: { ...runtime, api: fenceApi(api, fence), fence, signal: abort.signal }, holds, extend, end };
}
