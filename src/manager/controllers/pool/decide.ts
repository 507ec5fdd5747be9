// The decision for a Pool: which of its unclaimed VMs go, and how many more are made.

import type { Condition } from "../../../api/meta.ts";
import { condition, conditionOf, isDeleting, isReady } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { isPristine } from "../../../api/pool-members.ts";
import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { Pool, PoolStatus } from "../../../api/v1alpha1/pool.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { elapsedMs } from "../../../kube/runtime/deadline.ts";
import { warning } from "../../../kube/runtime/events.ts";
import { backoffMs } from "../../../system/clock.ts";
import { UNPLACED } from "../../scheduler/place.ts";

export interface ObservedPool {
  pool: Pool;
  /** Its unclaimed VMs. While the Pool is being deleted, a live read has confirmed that there are no others. */
  members: VirtualMachine[];
  revision: string;
  /** How many may be starting at once. */
  mostStarting: number;
  /** How long it has had too few VMs, if it was full before. */
  shortForMs?: number;
  now: MonotonicTime;
}

export type PoolAction = { do: "create"; number: number; revision: string } | { do: "retire"; vm: VirtualMachine };

/** Failures count as in a row if they come within this time of each other. */
const FORGET_FAILURES_MS = 600_000;
/** A new VM would take CPU from the first command of the one that was claimed. */
const REFILL_DELAY_MS = 1000;
const UNDER_WAY = ["Preparing", "Booting", "CopyingSnapshot", "VolumeNotReady", "ImageNotReady", "SnapshotNotReady"];

export function decidePool({
  pool,
  members,
  revision,
  mostStarting,
  shortForMs = REFILL_DELAY_MS,
  now,
}: ObservedPool): Decision<PoolStatus, PoolAction> {
  const live = members.filter((vm) => !isDeleting(vm));
  const retire = (vm: VirtualMachine): PoolAction => ({ do: "retire", vm });
  if (isDeleting(pool)) {
    const message = "waiting for its unclaimed VMs to go";
    return {
      // Without a revision, none is given out.
      status: { ready: 0, starting: 0, message, conditions: [condition("Ready", false, "Terminating", message)] },
      actions: live.map(retire),
      release: members.length === 0,
    };
  }
  const { size } = pool.spec;
  const pristine = live.filter((vm) => isPristine(vm, revision));
  const kept = [...pristine.filter(isReady), ...pristine.filter((vm) => !isReady(vm))].slice(0, size);
  const going = live.filter((vm) => !kept.includes(vm));
  const ready = kept.filter(isReady).length;
  const starting = kept.length - ready;
  const { failures, failure } = countFailures(pool, going, { revision, now });
  const waitMs = failure
    ? backoffMs(failures ?? 1, 1000, 300_000) - (elapsedMs(failure.at, now) ?? Number.POSITIVE_INFINITY)
    : 0;
  // After a failure, one VM at a time shows whether the template works.
  const room = (failure && ready === 0 ? 1 : mostStarting) - starting;
  const delayMs = Math.max(waitMs, REFILL_DELAY_MS - shortForMs);
  // Retiring fails while the cache is behind, and each try would use up numbers for VMs that it then never makes.
  const count = delayMs > 0 || going.length > 0 ? 0 : Math.max(0, Math.min(size - kept.length, room));
  const created = pool.status?.created ?? 0;
  const failing = failure && (waitMs > 0 || ready === 0) ? `its VMs fail: ${failure.message}` : undefined;
  const readiness =
    ready === size ? condition("Ready", true, "Ready") : whyNotFull(kept, failing, `${ready} of ${size} VMs are Ready`);
  return {
    // Numbers are recorded before they are used, so that no two VMs ever have the same name.
    status: {
      ready,
      starting: starting + count,
      revision,
      created: created + count,
      failures,
      failure,
      message: readiness.message,
      conditions: [readiness],
    },
    actions: [
      ...going.map(retire),
      ...Array.from(
        { length: count },
        (_, index): PoolAction => ({ do: "create", number: created + index + 1, revision }),
      ),
    ],
    event: failure && failure.at === now ? warning("TemplateFailing", failure.message) : undefined,
    recheckMs: delayMs > 0 ? delayMs : undefined,
  };
}

function countFailures(
  { status = {} }: Pool,
  going: VirtualMachine[],
  { revision, now }: Pick<ObservedPool, "revision" | "now">,
): Pick<PoolStatus, "failures" | "failure"> {
  const ageMs = status.failure && elapsedMs(status.failure.at, now);
  const isRecent = status.revision === revision && ageMs !== undefined && ageMs < FORGET_FAILURES_MS;
  const failed = going.find(
    ({ metadata, status: { failures, phase, run } = {} }) =>
      metadata.labels?.[LABELS.revision] === revision &&
      (failures || phase === "Error" || run?.end?.cause === "Poweroff"),
  );
  if (!failed) return isRecent ? { failures: status.failures, failure: status.failure } : {};
  const message = failed.status?.run?.end?.message ?? failed.status?.message ?? "its run ended";
  return { failures: (isRecent ? (status.failures ?? 0) : 0) + 1, failure: { message, at: now } };
}

/** A VM that waits for something, such as its image or capacity, goes on by itself once that is there. */
function whyNotFull(kept: VirtualMachine[], failing: string | undefined, progress: string): Condition {
  const waits = kept.flatMap((vm) => (isReady(vm) ? [] : (conditionOf(vm.status, "Ready") ?? [])));
  const blocked = waits.find(({ reason = "" }) => !UNDER_WAY.includes(reason));
  if (blocked?.reason === "OverQuota")
    return condition("Ready", false, "OverQuota", `${progress}; for the next, ${blocked.message}`);
  if (blocked)
    return condition(
      "Ready",
      false,
      UNPLACED.includes(blocked.reason ?? "") ? "Unschedulable" : "TemplateFailing",
      `${progress}; ${blocked.message}`,
    );
  return failing
    ? condition("Ready", false, "TemplateFailing", failing)
    : condition("Ready", false, "Filling", progress);
}
