import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { elapsedMs } from "../../../kube/runtime/deadline.ts";

/** How long a keep-alive may stand still. A manager that loses the API server stops leading sooner than this. */
const KEEP_ALIVE_MS = 20_000;
/** How long a machine gets to set its wall clock after booting. */
const CLOCK_SETTLING_MS = 600_000;

export interface Lifetime {
  now: MonotonicTime;
  wallMs: number;
  /** How long this manager has known the VM. */
  knownMs: number;
  /** How long its keep-alive annotation has stood still, if it has one. */
  abandonedMs?: number;
}

/** When the VM was created, on the boot clock. It is recorded the first time that the manager sees the VM. */
export function birthOf(vm: VirtualMachine, { now }: Lifetime): MonotonicTime {
  return vm.status?.born ?? now;
}

/** The soonest deadline for deleting the VM. */
export function nextExpiry(vm: VirtualMachine, lifetime: Lifetime): { leftMs: number; why: string } | undefined {
  const deadlines = [];
  if (lifetime.abandonedMs !== undefined) {
    deadlines.push({ leftMs: KEEP_ALIVE_MS - lifetime.abandonedMs, why: "the command that it was made for has gone" });
  }
  if (vm.spec.ttlSeconds !== undefined) {
    deadlines.push({ leftMs: ttlLeftMs(vm, vm.spec.ttlSeconds * 1000, lifetime), why: "ttlSeconds has passed" });
  }
  return deadlines.sort((a, b) => a.leftMs - b.leftMs)[0];
}

/** Across a reboot or a failover only the wall clock can tell the age, and it is believed once it has had time to be set. */
function ttlLeftMs(vm: VirtualMachine, ttlMs: number, lifetime: Lifetime): number {
  const ageMs = elapsedMs(birthOf(vm, lifetime), lifetime.now);
  if (ageMs !== undefined) return ttlMs - ageMs;
  const provenLeftMs = ttlMs - lifetime.knownMs;
  const wallLeftMs = ttlMs - (lifetime.wallMs - Date.parse(vm.metadata.creationTimestamp));
  return Math.min(provenLeftMs, Math.max(wallLeftMs, CLOCK_SETTLING_MS - lifetime.knownMs));
}
