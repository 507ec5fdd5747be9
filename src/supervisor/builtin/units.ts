import { randomUUID } from "node:crypto";
import { exists } from "../../system/files.ts";
import { requireNative } from "../../system/native.ts";
import { isActive, type SupervisorOptions, type Unit, type UnitLimits, type UnitSpec } from "../supervisor.ts";
import { limitsOf } from "../unit-limits.ts";
import { installProgram } from "../unit-program.ts";
import { encodeRecord, raiseFlag, readRecord, recordPath } from "../unit-record.ts";
import { specFields } from "../unit-spec.ts";
import { unitOf } from "../unit-state.ts";
import { waitBriefly } from "../unit-wait.ts";
import { placeCgroups } from "./cgroup-place.ts";
import { changeCgroups, planCgroups } from "./cgroup-plan.ts";
import { reachShim, runRole } from "./shim.ts";

/** Only its shim keeps a record current, so an active unit whose shim has died first gets a new one. */
export async function inspectUnit(folder: string, name: string): Promise<Unit> {
  let unit: Unit = { state: "absent" };
  await waitBriefly(async () => {
    const hasShim = reachShim(folder, name);
    const record = await readRecord(folder, name);
    unit = record ? unitOf(record) : { state: "absent" };
    if (!record || !isActive(unit) || hasShim) return true;
    await runRole(requireNative(), "revive", folder, name);
    return false;
  }, `unit ${name} has no shim, and a new one does not stay`);
  return unit;
}

export async function startUnit(options: SupervisorOptions, spec: UnitSpec): Promise<void> {
  const program = await installProgram(options.folder);
  const cgroups = planCgroups(spec, await placeCgroups(options));
  const unenforced = [
    ...cgroups.unenforced,
    ...(spec.after?.length ? ["after"] : []),
    ...(spec.wants?.length ? ["wants"] : []),
    ...(spec.fdStore ? ["fdStore"] : []),
  ];
  const fields = [...specFields(spec, randomUUID(), program), ...cgroups.fields];
  const record = encodeRecord([...fields, ["unenforced", unenforced.join(" ")]]);
  await runRole(program, "start", options.folder, spec.name, record);
}

export async function setUnitLimits(options: SupervisorOptions, name: string, limits: UnitLimits): Promise<void> {
  const record = await readRecord(options.folder, name);
  if (record?.phase !== "running") throw new Error(`unit ${name} is not running`);
  const enforced = limitsOf(limits).filter(({ option }) => !record.unenforced.includes(option));
  await changeCgroups(record.cgroup, enforced, await placeCgroups(options));
}

export async function stopUnit(folder: string, name: string): Promise<void> {
  await raiseFlag(folder, name, "stop");
  if (!reachShim(folder, name, { notify: true })) await inspectUnit(folder, name);
}

export async function removeUnit(folder: string, name: string): Promise<void> {
  if (await exists(recordPath(folder, name))) await runRole(requireNative(), "remove", folder, name);
}
