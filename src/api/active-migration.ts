// Reads a VM's migration request, and the state of its active migration.

import { ANNOTATIONS } from "./names.ts";
import type { MigrationState } from "./v1alpha1/migration.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

export function isOver({ phase }: MigrationState): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

export function migrationUnderWay(vm: VirtualMachine | undefined): MigrationState | undefined {
  const migration = vm?.status?.move;
  return migration && !isOver(migration) ? migration : undefined;
}

/** The request of `hearth migrate` that the manager has yet to answer. */
export function openRequest({ metadata, status }: VirtualMachine): { request: string; to: string } | undefined {
  const request = metadata.annotations?.[ANNOTATIONS.migrate];
  if (!request || request === status?.answered?.request) return undefined;
  const [to = ""] = request.split("/");
  return { request, to };
}
