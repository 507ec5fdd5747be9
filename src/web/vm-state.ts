// What a VM's state allows, where the console's server and its page must agree.
import { isDeleting, isReady } from "../api/meta.ts";
import { resumesOnUse } from "../api/pause.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";

export function isAtRest({ spec, status }: VirtualMachine): boolean {
  return spec.action === "stop" || status?.phase === "Stopped" || status?.phase === "Error";
}

/** Whether its guest agent answers now, or will once using the VM has resumed it. */
export function isReachable(vm: VirtualMachine): boolean {
  return !isDeleting(vm) && (isReady(vm) || resumesOnUse(vm));
}

/** Whose terminal and files the console shows. */
export function loginUser({ spec }: VirtualMachine): string {
  return spec.user?.name ?? "root";
}
