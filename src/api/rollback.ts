// Where a VM's rollback stands.

import type { Rollback, VirtualMachine } from "./v1alpha1/virtual-machine.ts";

/** What the spec asks for, unless the status has taken it up. */
export function openRollbackRequest({ spec, status }: VirtualMachine): VirtualMachine["spec"]["rollback"] {
  const asked = spec.rollback;
  const isTakenUp = asked?.snapshot === status?.rollback?.snapshot && asked?.key === status?.rollback?.key;
  return isTakenUp ? undefined : asked;
}

/** While this is set, its Snapshot can't be deleted. */
export function rollbackUnderWay(vm: VirtualMachine | undefined): Rollback | undefined {
  const rollback = vm?.status?.rollback;
  return rollback?.phase === "Done" || rollback?.phase === "Refused" ? undefined : rollback;
}

/** Whether its disks are being replaced, so that they are not of one instant. */
export function isRestoringDisks(vm: VirtualMachine): boolean {
  return vm.status?.rollback?.phase === "Restoring";
}
