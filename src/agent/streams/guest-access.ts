import { EventEmitter, once } from "node:events";
import { hasEnded } from "../../api/health.ts";
import { runID } from "../../api/host-names.ts";
import { conditionOf, isDeleting } from "../../api/meta.ts";
import type { MicroVM } from "../../api/v1alpha1/microvm.ts";
import { anySignal } from "../../system/abort.ts";
import { sleep } from "../../system/clock.ts";
import type { AgentContext } from "../context.ts";
import { StreamError } from "./authorize.ts";

// Lets a client at a guest once that can serve it: after a save, a resume, or the handover of a claim.

/** A claim reaches this host a moment after the API server has accepted it. */
const CLAIM_MS = 15_000;
/** A resume may have to wait for memory. */
const RESUME_MS = 300_000;

export interface GuestAccess {
  /** Resumes the guest if it is idle, and keeps it from pausing again until `signal` aborts. */
  use(microVM: MicroVM, signal: AbortSignal): Promise<void>;
  /** Resolves when something else has resumed it. Rejects if it will not run again on use. */
  awaitResume(microVM: MicroVM, signal: AbortSignal): Promise<void>;
}

export function createGuestAccess({ microVMs, runs, clock }: AgentContext): GuestAccess {
  const changes = new EventEmitter().setMaxListeners(0);
  microVMs.onChange((microVM) => changes.emit(runID(microVM)));
  runs.watch((id) => changes.emit(id));

  /** What the client has to wait for, if anything. */
  async function awaited(opened: MicroVM): Promise<"claim" | "resume" | undefined> {
    const id = runID(opened);
    const microVM = microVMs.withUID(opened.metadata.uid);
    if (!microVM || hasEnded(microVM)) throw new StreamError(409, "the VM has stopped");
    if (await runs.hasMarker(id, "pooled")) return "claim";
    if (!(await runs.saved(id)) && !(await runs.hasMarker(id, "resuming"))) return undefined;
    if (isDeleting(microVM)) throw new StreamError(409, "the VM is stopping");
    if (microVM.spec.pause) throw new StreamError(409, 'the VM is paused; run "hearth resume"');
    const { reason, message } = conditionOf(microVM.status, "Ready") ?? {};
    if (reason === "ResumeFailed") throw new StreamError(409, `${message}`);
    return "resume";
  }

  /** Calls `isDone` now, and after each change of the run. */
  async function until(microVM: MicroVM, signal: AbortSignal, isDone: () => Promise<boolean>): Promise<void> {
    for (;;) {
      const round = new AbortController();
      const changed = once(changes, runID(microVM), { signal: anySignal(signal, round.signal) }).catch(() => {});
      try {
        if (await isDone()) return;
        await Promise.race([changed, sleep(clock, CLAIM_MS, round.signal)]);
      } finally {
        round.abort();
      }
      signal.throwIfAborted();
    }
  }

  return {
    use(microVM, signal) {
      const id = runID(microVM);
      const startedMs = clock.uptimeMs();
      return until(microVM, signal, async () => {
        // The use is counted before the run is looked at, so a pause either sees it or is seen.
        const attempt = new AbortController();
        await runs.use(id, anySignal(signal, attempt.signal));
        const what = await awaited(microVM);
        if (!what) return true;
        attempt.abort();
        const waitedMs = clock.uptimeMs() - startedMs;
        if (what === "claim" && waitedMs >= CLAIM_MS && microVMs.withUID(microVM.metadata.uid)?.spec.pooled) {
          throw new StreamError(409, 'the VM is waiting in its Pool; claim one with "hearth run NAME --pool POOL"');
        }
        if (waitedMs >= RESUME_MS) throw new StreamError(503, 'the VM does not answer yet; "hearth get vm" says why');
        if (what === "resume" && !(await runs.hasMarker(id, "wanted"))) await runs.want(id);
        return false;
      });
    },
    awaitResume: (microVM, signal) => until(microVM, signal, async () => !(await awaited(microVM))),
  };
}
