// When a backup last held all of a host's data.
import { readJson, writeAtomic } from "./files.ts";
import type { Home } from "./home.ts";

export function recordBackup(home: Home, atMs: number): Promise<void> {
  return writeAtomic(home.lastBackup, JSON.stringify({ version: 1, at: new Date(atMs).toISOString() }));
}

export async function lastBackupAt(home: Home): Promise<Date | undefined> {
  const record = await readJson<{ at: string }>(home.lastBackup);
  return record && new Date(record.at);
}
