// The forks that a Snapshot is kept for. A fork that has started has its own links to the files that it needs.

import { beside, conditionOf, isDeleting, keyText } from "../../../api/meta.ts";
import type { Snapshot } from "../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";

const STARTING = ["Preparing", "CopyingSnapshot", "Booting", "SnapshotNotReady"];

/** The key of the Snapshot of a fork that has yet to start. */
export function neededBy(vm: VirtualMachine): string | undefined {
  const { fromSnapshot } = vm.spec;
  return fromSnapshot && !vm.status?.forked && !isDeleting(vm) ? keyText(beside(vm, fromSnapshot)) : undefined;
}

/** As `neededBy`, for a fork that is stopped or blocked. It could wait for long, so a deletion is refused. */
export function awaitedBy(vm: VirtualMachine): string | undefined {
  const reason = conditionOf(vm.status, "Ready")?.reason;
  return reason !== undefined && !STARTING.includes(reason) ? neededBy(vm) : undefined;
}

/** Whether a fork was there when its Snapshot was deleted. The API server sets both times, in whole seconds. */
export function predatesDeletion(fork: VirtualMachine, { metadata }: Snapshot): boolean {
  const hasBegun = fork.status?.runs !== undefined || fork.status?.rootVolume !== undefined;
  return hasBegun || Date.parse(fork.metadata.creationTimestamp) <= Date.parse(metadata.deletionTimestamp ?? "");
}

/** Whether a deleted Snapshot has stopped waiting for forks. That is recorded before its Disk is deleted. */
export function isPastWaiting({ status }: Snapshot): boolean {
  return conditionOf(status, "Ready")?.reason === "Terminating";
}
