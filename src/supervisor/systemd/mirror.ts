import { systemClock } from "../../system/clock.ts";
import { readText } from "../../system/files.ts";
import type { Ending, Unit } from "../supervisor.ts";
import { isBusy, type UnitProperties } from "./manager.ts";

const CLD_EXITED = 1;

/** What systemd alone says of a unit, for those that have no record. A unit without a process has pid 0. */
export async function mirroredUnit(unit: UnitProperties | undefined): Promise<Unit> {
  if (!unit) return { state: "absent" };
  const known = { restartKey: "", restarts: unit.NRestarts ?? 0, unenforced: [], shutdown: false };
  if (!isBusy(unit) || unit.SubState === "exited") {
    const ran = unit.ExecMainCode || unit.ActiveState !== "inactive";
    return ran ? { ...known, state: "ended", ending: mainEnding(unit) } : { state: "absent" };
  }
  if (unit.SubState.startsWith("auto-restart")) return { ...known, state: "restarting", ending: mainEnding(unit) };
  if (!["active", "reloading", "deactivating"].includes(unit.ActiveState)) return { ...known, state: "starting" };
  const pid = unit.MainPID ?? 0;
  const startTicks = pid ? await startTicksOf(pid) : 0;
  if (startTicks === undefined) throw new Error(`process ${pid}, which systemd names as the unit's, can't be seen`);
  const identity = { hostBootID: systemClock.bootID(), invocationID: invocationOf(unit), pid, startTicks };
  return { ...known, state: unit.ActiveState === "deactivating" ? "stopping" : "running", identity };
}

export function invocationOf(unit: UnitProperties): string {
  return unit.InvocationID.toString("hex");
}

export function mainEnding({ Result, ExecMainCode, ExecMainStatus = 0 }: UnitProperties): Ending {
  if (Result === "oom-kill") return { cause: "oom" };
  if (ExecMainCode === CLD_EXITED) return { cause: "exited", code: ExecMainStatus };
  if (ExecMainCode) return { cause: "signalled", signal: ExecMainStatus };
  if (Result && Result !== "success") return { cause: "unstartable", message: `systemd could not start it: ${Result}` };
  return { cause: "vanished" };
}

async function startTicksOf(pid: number): Promise<number | undefined> {
  const stat = await readText(`/proc/${pid}/stat`);
  return stat ? Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[19]) : undefined;
}
