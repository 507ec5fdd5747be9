// How a move is asked for, and how far one has come.

import { ANNOTATIONS } from "./names.ts";
import type { MigrationState } from "./v1alpha1/migration.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

export function isOver({ phase }: MigrationState): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

export function migrationUnderWay(vm: VirtualMachine | undefined): MigrationState | undefined {
  const move = vm?.status?.move;
  return move && !isOver(move) ? move : undefined;
}

/** The request of `hearth migrate` that the manager has yet to answer. */
export function openRequest({ metadata, status }: VirtualMachine): { request: string; to: string } | undefined {
  const request = metadata.annotations?.[ANNOTATIONS.migrate];
  return request && request !== status?.answered?.request ? { request, to: request.split("/")[0] ?? "" } : undefined;
}
