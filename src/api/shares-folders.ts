import { foldersOf } from "./mounts.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

/** The memory of a guest that shares a host's folder can be neither saved nor moved. */
export function sharesFolders({ spec, status }: VirtualMachine): boolean {
  return foldersOf(spec).length > 0 || (status?.run?.hasFolders === true && !status.run.end);
}
