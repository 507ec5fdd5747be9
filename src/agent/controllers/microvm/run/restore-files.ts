// Gives a run's VMM a saved guest: a Snapshot's, or the run's own after a pause.

import { chmod, link } from "node:fs/promises";
import { join } from "node:path";
import { diskID } from "../../../../api/host-names.ts";
import { platformMismatch } from "../../../../api/platform.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import { BEGUN_FILE, MEMORY_FILE, STATE_FILE } from "../../../../image/disk-record.ts";
import { copySparse, exists, listFolder, removeTree } from "../../../../system/files.ts";
import type { VmmRelease } from "../../../../vmm/host.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import { PLAN_FILE } from "../../../../vmm/run-plan.ts";
import { SETTINGS_FILE } from "./boot.ts";
import type { SavedGuest } from "./environment.ts";
import type { RunHost } from "./host.ts";
import { HELD_FOLDER, SAVED_FOLDER } from "./saved-guest.ts";

export interface Resumption {
  saved: SavedGuest;
  /** The plan that the guest was saved under, or that of an attempt to resume it. */
  earlier: RunPlan;
}

interface RunFiles {
  folder: string;
  /** Gives a file there to the VMM's user. */
  grant(name: string): Promise<void>;
}

const KEPT_OVER_PAUSE = [PLAN_FILE, SETTINGS_FILE, SAVED_FOLDER, HELD_FOLDER, "wanted"];

export async function clearForResume(folder: string): Promise<void> {
  const stale = (await listFolder(folder)).filter((name) => !KEPT_OVER_PAUSE.includes(name));
  await Promise.all(stale.map((name) => removeTree(join(folder, name))));
}

/** Resolves to the release of the VMM that saved it. */
export async function linkPausedGuest(
  { vmms, accelerator }: RunHost,
  { spec }: MicroVM,
  { earlier }: Resumption,
  { folder, grant }: RunFiles,
): Promise<VmmRelease> {
  if (earlier.accelerator !== accelerator)
    throw new Error(`it was saved under ${earlier.accelerator}, and its host now has ${accelerator}`);
  const release = vmms.release(spec.vmm, earlier);
  const mismatch = spec.platform && release.platform && platformMismatch(spec.platform, release.platform);
  if (mismatch) throw new Error(`its host now ${mismatch}`);
  for (const file of [MEMORY_FILE, STATE_FILE]) {
    const saved = join(folder, SAVED_FOLDER, file);
    if (!(await exists(saved))) throw new Error(`${saved} is missing`);
    await link(saved, join(folder, file));
    await grant(file);
  }
  return release;
}

/** Resolves to the release of the VMM that can restore it, or to nothing if the run boots instead. */
export async function linkSnapshot(
  { home, vmms, diskStore }: RunHost,
  microVM: MicroVM,
  { folder, grant }: RunFiles,
): Promise<VmmRelease | undefined> {
  const { spec } = microVM;
  if (!spec.restore || spec.incoming) return undefined;
  if (await exists(join(home.disks, diskID(spec.disks[0]?.name ?? ""), BEGUN_FILE))) return undefined;
  const saved = join(home.disks, diskID(spec.restore));
  const record = await diskStore.read(diskID(spec.restore));
  if (!record || !(await exists(join(saved, MEMORY_FILE))))
    throw new Error(`the memory of Disk "${spec.restore}" is missing from this host`);
  const release = vmms.release(spec.vmm, record);
  await link(join(saved, STATE_FILE), join(folder, STATE_FILE));
  // Only this snapshot's forks have a path to it, and none may write it.
  await chmod(join(saved, MEMORY_FILE), 0o444);
  if (release.writesSavedMemory) {
    await copySparse(join(saved, MEMORY_FILE), join(folder, MEMORY_FILE));
    await chmod(join(folder, MEMORY_FILE), 0o600);
    await grant(MEMORY_FILE);
  } else await link(join(saved, MEMORY_FILE), join(folder, MEMORY_FILE));
  return release;
}
