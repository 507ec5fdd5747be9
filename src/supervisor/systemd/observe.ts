import type { Ending, SupervisorOptions, Unit } from "../supervisor.ts";
import { endRecord, isSameRecord, readRecord, type UnitRecord } from "../unit-record.ts";
import { endingOf, endingText, fromThisBoot, identityOf, knownOf, unitOf } from "../unit-state.ts";
import { isBusy, type Manager, stopNow, type UnitProperties } from "./manager.ts";
import { invocationOf, mainEnding, mirroredUnit } from "./mirror.ts";
import { systemdName } from "./names.ts";
import { promotePending } from "./pending.ts";
import { startIDOf } from "./transient.ts";

const ATTEMPTS = 20;

/**
 * systemd says whether one of our units is active, and its record says the rest. What a dead caller or
 * ExecStopPost left half done is completed here.
 */
export async function observe(manager: Manager, { folder, prefix }: SupervisorOptions, name: string): Promise<Unit> {
  const unitName = systemdName(name, prefix);
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const before = await readRecord(folder, name);
    const unit = await manager.properties(unitName);
    const startID = startIDOf(unit);
    if (startID && startID !== before?.id && isBusy(unit)) await promotePending(folder, name, startID);
    const record = await readRecord(folder, name);
    if (!isSameRecord(before, record)) continue;
    if (unit && isBusy(unit)) {
      if (!record || record.id !== startID) return mirroredUnit(unit);
      if (record.stopAsked && unit.ActiveState !== "deactivating") await stopNow(manager, unitName);
      return activeUnit(record, unit);
    }
    if (!record) return mirroredUnit(unit);
    if (record.phase === "ended" || !fromThisBoot(record)) return unitOf(record);
    await endRecord(folder, name, record, endingText(unrecordedEnding(record, unit)));
  }
  throw new Error(`unit ${name} changes faster than it can be read`);
}

function activeUnit(record: UnitRecord, unit: UnitProperties): Unit {
  const identity = identityOf(record);
  if (record.phase === "restarting") return unitOf(record);
  // Something other than hearth started the unit again, which the launcher refuses.
  if (
    record.phase === "ended" &&
    record.invocationID &&
    record.invocationID !== invocationOf(unit) &&
    !record.stopAsked
  ) {
    return unitOf(record);
  }
  if (!identity || identity.invocationID !== invocationOf(unit)) return { ...knownOf(record), state: "starting" };
  const running = record.phase === "running" && !record.stopAsked && unit.ActiveState === "active";
  return { ...knownOf(record), state: running ? "running" : "stopping", identity };
}

/** ExecStopPost does not run for a unit stopped between runs, and it shares the unit's limits, so it can die. */
function unrecordedEnding(record: UnitRecord, unit: UnitProperties | undefined): Ending {
  if (record.ending) return endingOf(record);
  if (unit?.ActiveState === "failed") return mainEnding(unit);
  return record.stopAsked && !record.process
    ? { cause: "signalled", signal: record.stopSignal }
    : { cause: "vanished" };
}
