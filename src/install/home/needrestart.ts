// After a package update, needrestart restarts each service that still uses a replaced file. Ubuntu Server does so unasked.
import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { exists, writeAtomic } from "../../system/files.ts";
import { type HomeConfig, isRoot, unitPrefix } from "../../system/home.ts";

const NEEDRESTART = "/etc/needrestart";

/** A restart would cut a guest's power. The prefix holds the home's id, and no text of a user's. */
export async function exemptFromNeedrestart(config: HomeConfig): Promise<void> {
  if (!isRoot() || config.supervisor !== "systemd" || !(await exists(NEEDRESTART))) return;
  const path = settingsPath(config);
  await mkdir(dirname(path), { recursive: true, mode: 0o755 });
  await writeAtomic(path, needrestartSettings(config.id), 0o644);
}

export async function removeNeedrestartExemption(config: HomeConfig): Promise<void> {
  if (isRoot()) await rm(settingsPath(config), { force: true });
}

/** The name of each of a home's units, and of its supervisor's helpers, has the home's id in it. */
export function needrestartSettings(homeID: string): string {
  return `# Written by hearth.\n$nrconf{override_rc}{qr(^hearth.${homeID}.)} = 0;\n`;
}

function settingsPath(config: HomeConfig): string {
  return join(NEEDRESTART, "conf.d", `${unitPrefix(config)}units.conf`);
}
