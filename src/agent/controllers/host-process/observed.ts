import { constants } from "node:os";
import type { Ending, Supervisor, Unit } from "../../../supervisor/supervisor.ts";
import { messageOf } from "../../../system/errors.ts";

export type ObservedUnit = Unit | { state: "unknown"; cause: string };

export async function observeUnit(supervisor: Supervisor, name: string): Promise<ObservedUnit> {
  try {
    return await supervisor.inspect(name);
  } catch (error) {
    return { state: "unknown", cause: `the supervisor can't be reached: ${messageOf(error)}` };
  }
}

/** Completes a sentence that begins with the process's name. */
export function describeEnding(ending: Ending): string {
  switch (ending.cause) {
    case "exited":
      return `exited with status ${ending.code}`;
    case "signalled": {
      const name = Object.entries(constants.signals).find(([, number]) => number === ending.signal)?.[0];
      return `was ended by ${name ?? `signal ${ending.signal}`}`;
    }
    case "oom":
      return "was killed for using more than its memory limit";
    case "unstartable":
      return `could not be started: ${ending.message}`;
    case "rebooted":
      return "ended when the host went down";
    case "vanished":
      return "is gone, and its exit status is unknown";
  }
}

export function exitCodeOf(ending: Ending): number | undefined {
  if (ending.cause === "exited") return ending.code;
  if (ending.cause === "signalled") return 128 + ending.signal;
  return ending.cause === "oom" ? 128 + constants.signals.SIGKILL : undefined;
}
