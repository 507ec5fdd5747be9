import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

/** Whether its guest is saved but should run, so that using the VM resumes it. */
export function resumesOnUse({ spec, status }: VirtualMachine): boolean {
  return spec.action === "start" && status?.savedGuest !== undefined;
}
