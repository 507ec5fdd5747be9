import { open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../system/errors.ts";
import { flush, listFolder } from "../../system/files.ts";
import { recordPath } from "../unit-record.ts";

/*
 * A start's record waits under a name of its own until systemd has taken the start. Then the caller, the
 * launcher or an observer puts it in place. So a caller that dies leaves either no start or a whole one.
 */
const PENDING = /^(.*)\.pending-[0-9a-f]+$/;

export async function writePending(folder: string, name: string, id: string, record: Buffer): Promise<void> {
  const file = await open(pendingPath(folder, name, id), "wx", 0o600);
  try {
    await file.writeFile(record);
    await file.sync();
  } finally {
    await file.close();
  }
}

export async function promotePending(folder: string, name: string, id: string): Promise<void> {
  await unlessMissing(rename(pendingPath(folder, name, id), recordPath(folder, name)).then(() => flush(folder)));
}

/** Drops the records of starts that systemd never took: one unit's, or all. */
export async function dropPending(folder: string, name?: string): Promise<void> {
  for (const file of await listFolder(folder)) {
    const owner = PENDING.exec(file)?.[1];
    if (owner !== undefined && owner === (name ?? owner)) await rm(join(folder, file), { force: true });
  }
}

function pendingPath(folder: string, name: string, id: string): string {
  return join(folder, `${name}.pending-${id}`);
}
