import { systemClock } from "../system/clock.ts";
import type { Ending, Identity, Unit } from "./supervisor.ts";
import type { UnitRecord } from "./unit-record.ts";

export function fromThisBoot(record: UnitRecord): boolean {
  return record.bootID === systemClock.bootID();
}

/** The unit's state according to its record alone, without checking its processes. */
export function unitOf(record: UnitRecord): Unit {
  const known = knownOf(record);
  const identity = identityOf(record);
  if (record.phase === "ended") return endedUnit(record, endingOf(record));
  if (!fromThisBoot(record)) return endedUnit(record, { cause: "rebooted" });
  if (record.phase === "restarting") return { ...known, state: "restarting", ending: endingOf(record) };
  if (record.phase === "starting" || !identity) return { ...known, state: "starting" };
  return { ...known, state: record.stopAsked ? "stopping" : record.phase, identity };
}

function endedUnit(record: UnitRecord, ending: Ending): Unit {
  const identity = identityOf(record);
  return { ...knownOf(record), state: "ended", ending, ...(identity && { identity }) };
}

export function endingOf(record: UnitRecord): Ending {
  const [cause = ""] = record.ending.split(" ", 1);
  const detail = record.ending.slice(cause.length + 1);
  if (cause === "exited") return { cause, code: Number(detail) };
  if (cause === "signalled") return { cause, signal: Number(detail) };
  if (cause === "unstartable") return { cause, message: detail };
  return { cause: cause === "oom" || cause === "rebooted" ? cause : "vanished" };
}

/** The inverse of `endingOf`. */
export function endingText(ending: Ending): string {
  if (ending.cause === "exited") return `exited ${ending.code}`;
  if (ending.cause === "signalled") return `signalled ${ending.signal}`;
  return ending.cause === "unstartable" ? `unstartable ${ending.message}` : ending.cause;
}

export function knownOf({ restartKey, restarts, unenforced, shutdown }: UnitRecord) {
  return { restartKey, restarts, unenforced, shutdown };
}

export function identityOf(record: UnitRecord): Identity | undefined {
  return record.process && { hostBootID: record.bootID, invocationID: record.invocationID, ...record.process };
}
