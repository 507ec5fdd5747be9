import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { hasCode } from "../../system/errors.ts";
import { findHostProgram } from "../../system/run.ts";
import { isActive, type SupervisorOptions, type UnitSpec } from "../supervisor.ts";
import { limitsOf } from "../unit-limits.ts";
import { encodeRecord, type Field } from "../unit-record.ts";
import { specFields } from "../unit-spec.ts";
import { waitBriefly } from "../unit-wait.ts";
import { forgetFailure, isBusy, type Manager, UNIT_EXISTS } from "./manager.ts";
import { sliceName, systemdName } from "./names.ts";
import { observe } from "./observe.ts";
import { dropPending, promotePending, writePending } from "./pending.ts";
import { copierDefinition, LEAST_TASKS, type Start, serviceDefinition, sliceDefinition } from "./transient.ts";

const REFUSALS_BEFORE_UNLOAD = 2;

/** The caller holds the unit's lock. */
export async function startService(
  manager: Manager,
  options: SupervisorOptions,
  spec: UnitSpec,
  program: string,
): Promise<void> {
  const unit = systemdName(spec.name, options.prefix);
  let refusals = 0;
  await waitBriefly(async () => {
    const observed = await observe(manager, options, spec.name);
    if (isActive(observed)) return true;
    if (observed.state === "ended") await forgetFailure(manager, unit);
    if (refusals++ === REFUSALS_BEFORE_UNLOAD) await unload(manager, unit);
    return submit(manager, { ...options, spec, program, id: randomBytes(8).toString("hex") });
  }, `systemd keeps an earlier ${unit} loaded; see "systemctl status ${unit}"`);
}

/** systemd keeps an ended transient unit while another is ordered after it, and won't define it anew meanwhile. */
async function unload(manager: Manager, name: string): Promise<void> {
  const unit = await manager.properties(name);
  if (!unit?.Transient || !unit.FragmentPath || isBusy(unit)) return;
  await rm(unit.FragmentPath, { force: true });
  await manager.call("Reload", "");
}

/** Defines and starts all of a start's units in one call. False when systemd still has one of that name. */
async function submit(manager: Manager, start: Start): Promise<boolean> {
  const { folder, prefix, spec, id } = start;
  const slice = spec.slice && sliceName(prefix, spec.slice);
  const newSlices = slice && !(await manager.properties(slice))?.Transient ? [sliceDefinition(slice)] : [];
  const [unit, properties] = serviceDefinition(start);
  await dropPending(folder, spec.name);
  await writePending(folder, spec.name, id, encodeRecord(recordFields(start)));
  try {
    const auxiliary = [...newSlices, copierDefinition(start)];
    await manager.call("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "replace", properties, auxiliary);
  } catch (error) {
    if (hasCode(error, UNIT_EXISTS)) return false;
    throw error;
  }
  await promotePending(folder, spec.name, id);
  return true;
}

function recordFields({ spec, id, program }: Start): Field[] {
  return [
    ...specFields(spec, id, program),
    ...limitsOf(spec.limits).map(({ option, controller }): Field => ["limit", `${option} ${controller}`]),
    ["unenforced", (spec.limits.tasksMax ?? LEAST_TASKS) < LEAST_TASKS ? "limits.tasksMax" : ""],
    ["fdStore", spec.fdStore ?? 0],
    ["systemctl", findHostProgram("systemctl") ?? ""],
  ];
}
