// Deletes a VM whose "hearth run --rm" has gone, and deletes, pauses or stops one whose ttlSeconds has passed.

import { isRestored } from "../../../../api/health.ts";
import { isDeleting } from "../../../../api/meta.ts";
import { isUnclaimed } from "../../../../api/pool-members.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal } from "../../../../kube/runtime/events.ts";
import type { VMDecision } from "../decision.ts";
import type { ObservedVM } from "../observe.ts";

/** How long a keep-alive may stay unchanged. A manager that loses the API server stops leading sooner than this. */
const KEEP_ALIVE_MS = 20_000;
/** How long a machine gets to set its wall clock after booting. */
const CLOCK_SETTLING_MS = 600_000;

type Input = Pick<ObservedVM, "vm" | "host" | "now" | "wallMs" | "knownMs" | "abandonedMs">;

interface Expiry {
  leftMs: number;
  why: string;
  /** The spec.action that it gets, in place of being deleted. */
  action?: "pause" | "stop";
}

export function decideExpiry(input: Input): VMDecision | undefined {
  const expiry = nextExpiry(input);
  if (!expiry || expiry.leftMs > 0) return undefined;
  return {
    status: { ...input.vm.status, message: expiry.why },
    actions: [expiry.action ? { do: "expire", action: expiry.action } : { do: "deleteSelf" }],
    event: normal("Expired", expiry.why),
  };
}

/** A VM that is stopped is not started just to be paused. */
function actionAtExpiry({ spec: { onExpiry = "Delete", action } }: VirtualMachine): Expiry["action"] {
  if (onExpiry === "Delete") return undefined;
  return onExpiry === "Pause" && action !== "stop" ? "pause" : "stop";
}

/** The VM's soonest deadline. */
export function nextExpiry(input: Input): Expiry | undefined {
  const { vm, host, abandonedMs } = input;
  // After a restore, the deadline may be one that was removed since the backup, and deletion takes the disk.
  if (isRestored(host) || isDeleting(vm)) return undefined;
  const deadlines: Expiry[] = [];
  if (abandonedMs !== undefined) {
    deadlines.push({ leftMs: KEEP_ALIVE_MS - abandonedMs, why: "the command that it was made for has gone" });
  }
  // The time that it spent in a Pool does not count.
  const awaitsClaim = isUnclaimed(vm) || (vm.status?.pooled && !vm.status.claimedAt);
  if (vm.spec.ttlSeconds !== undefined && !awaitsClaim) {
    deadlines.push({
      leftMs: ttlLeftMs(input, vm.spec.ttlSeconds * 1000),
      why: "ttlSeconds has passed",
      action: actionAtExpiry(vm),
    });
  }
  return deadlines.sort((a, b) => a.leftMs - b.leftMs)[0];
}

/** Across a reboot or a failover only the wall clock can tell the age, and it is believed once it has had time to be set. */
function ttlLeftMs({ vm, now, wallMs, knownMs }: Input, ttlMs: number): number {
  const ageMs = elapsedMs(vm.status?.born ?? now, now);
  if (ageMs !== undefined) return ttlMs - ageMs;
  const provenLeftMs = ttlMs - knownMs;
  const wallLeftMs = ttlMs - (wallMs - Date.parse(vm.status?.claimedAt ?? vm.metadata.creationTimestamp));
  return Math.min(provenLeftMs, Math.max(wallLeftMs, CLOCK_SETTLING_MS - knownMs));
}
