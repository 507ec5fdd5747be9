import { foldersOf } from "./mounts.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

/** The SharedFolders that a VM names, and those that its guest still has. */
export function foldersInUse({ spec, status }: VirtualMachine): string[] {
  const run = status?.run?.end ? undefined : status?.run;
  return [...new Set([...foldersOf(spec), ...(run?.folders ?? [])])];
}

/** The memory of a guest that shares a host's folder can be neither saved nor moved. */
export function sharesFolders(vm: VirtualMachine): boolean {
  return foldersInUse(vm).length > 0;
}
