// What a run's folder holds for a pause: saved/, with the guest's memory and devices, and held/, for its ports.
import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { HostProcessInput } from "../../../../api/v1alpha1/host-process.ts";
import { unlessMissing } from "../../../../system/errors.ts";
import {
  exists,
  flush,
  flushTree,
  linkOrCopy,
  publish,
  readJson,
  readText,
  removeTree,
} from "../../../../system/files.ts";
import { NATIVE_NAME, requireNative } from "../../../../system/native.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import { SETTINGS_FILE } from "./boot.ts";
import type { PortsUse, SavedGuest } from "./environment.ts";

export const SAVED_FOLDER = "saved";
export const HELD_FOLDER = "held";
/** What is being saved, or being removed. */
const PARTIAL_FOLDER = "saved.partial";
const RECORD_FILE = "saved.json";
/** native/forward/usage.go writes it. */
const PORTS_USE_FILE = "ports.used";

export async function readSaved(runFolder: string): Promise<SavedGuest | undefined> {
  const record = await readJson<SavedGuest>(join(runFolder, SAVED_FOLDER, RECORD_FILE));
  return record && { id: record.id, by: record.by };
}

export async function beginPause(runFolder: string): Promise<string> {
  const partial = join(runFolder, PARTIAL_FOLDER);
  await removeTree(partial);
  await mkdir(partial, { mode: 0o700 });
  return partial;
}

/** The disks are flushed first, since the saved guest believes that they hold all that it wrote. */
export async function commitPause(runFolder: string, diskFiles: string[], saved: SavedGuest): Promise<void> {
  const partial = join(runFolder, PARTIAL_FOLDER);
  await writeFile(join(partial, RECORD_FILE), JSON.stringify({ version: 1, ...saved }));
  await Promise.all([
    flushTree(partial),
    ...[...diskFiles, join(runFolder, SETTINGS_FILE), dirname(runFolder)].map(flush),
  ]);
  await rename(partial, join(runFolder, SAVED_FOLDER));
}

export function abandonPause(runFolder: string): Promise<void> {
  return removeTree(join(runFolder, PARTIAL_FOLDER));
}

export async function discardSaved(runFolder: string): Promise<void> {
  await abandonPause(runFolder);
  await unlessMissing(rename(join(runFolder, SAVED_FOLDER), join(runFolder, PARTIAL_FOLDER)));
  await flush(runFolder);
  await abandonPause(runFolder);
}

export async function readPortsUse(runFolder: string): Promise<PortsUse | undefined> {
  const [, open, lastUsed] = /(\d+) +(\d+)/.exec((await readText(join(runFolder, PORTS_USE_FILE))) ?? "") ?? [];
  return open ? { openConnections: Number(open), lastUsedMs: Number(lastUsed) } : undefined;
}

/** The holder gets its own link to the program, which so starts again even after an upgrade. */
export async function prepareHolder(runFolder: string, { id, ports }: RunPlan): Promise<HostProcessInput> {
  const exec = join(runFolder, HELD_FOLDER, NATIVE_NAME);
  await mkdir(dirname(exec), { recursive: true, mode: 0o700 });
  if (!(await exists(exec))) await publish(exec, (partial) => linkOrCopy(requireNative(), partial));
  return {
    exec,
    args: ["hold-ports", JSON.stringify(ports)],
    workDir: runFolder,
    description: `the published ports of run ${id}`,
    restartPolicy: "Always",
  };
}
