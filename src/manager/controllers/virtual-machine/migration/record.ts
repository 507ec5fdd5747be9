// Copies a VM's `status.move` into its Migration object.

import { isOver } from "../../../../api/active-migration.ts";
import type { MigrationState } from "../../../../api/v1alpha1/migration.ts";
import type { ObservedVM } from "../observe.ts";
import type { MigrationAction } from "./act.ts";

const RECORDS_KEPT = 10;

export function recordMigration(
  { migrations }: Pick<ObservedVM, "migrations">,
  move: MigrationState | undefined,
): MigrationAction[] {
  if (!move) return [];
  const migration = migrations.find(({ metadata }) => metadata.name === move.name);
  const current = migration
    ? migration.status?.phase === move.phase && migration.status.message === move.message
    : isOver(move);
  const old = migrations.filter(
    ({ metadata }) => Number(metadata.name.split("-").at(-1)) <= move.number - RECORDS_KEPT,
  );
  return [
    ...(current ? [] : [{ do: "recordMigration", move, migration } as const]),
    ...old.map((each): MigrationAction => ({ do: "forgetMigration", migration: each })),
  ];
}
