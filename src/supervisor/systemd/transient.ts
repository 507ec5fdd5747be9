import { constants } from "node:os";
import type { SupervisorOptions, UnitSpec } from "../supervisor.ts";
import { type Limit, limitsOf } from "../unit-limits.ts";
import { signalNumber } from "../unit-spec.ts";
import type { UnitProperties } from "./manager.ts";
import { bootUnitName, copierName, sliceName, systemdName } from "./names.ts";

const { SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSTKFLT, SIGTERM } = constants.signals;
const RESTART = { Never: "no", OnFailure: "on-failure", Always: "always" };
const RESTART_DELAY_US = 50_000;
const KILL_TIMEOUT_US = 10_000_000;
/** The launcher and ExecStopPost run under the unit's limits, and Go needs a few threads. */
export const LEAST_TASKS = 8;

export type Property = [name: string, [signature: string, value: unknown]];
export type Definition = [unit: string, Property[]];

export interface Start extends SupervisorOptions {
  id: string;
  spec: UnitSpec;
  /** The path of hearth-native. */
  program: string;
}

/** The unit's own service. Every user may read these properties, so its argv and env stay in the record. */
export function serviceDefinition(start: Start): Definition {
  const { spec, prefix } = start;
  const copier = copierName(prefix, start.id);
  const others = (names: string[] = []): string[] => [copier, ...names.map((name) => systemdName(name, prefix))];
  const graceUs = Math.round(spec.stop.graceSeconds * 1e6);
  // In the file that systemd writes for the unit, a backslash at the end would join the next line to this one.
  const description = spec.description?.replace(/[\p{Cc}\\]+/gu, " ").trim() || spec.name;
  const properties: Property[] = [
    ...common(start, description, "launch"),
    ["ExecStopPost", command(start, "finish")],
    ["Slice", ["s", sliceName(prefix, spec.slice)]],
    ["Wants", ["as", others(spec.wants)]],
    ["After", ["as", others(spec.after)]],
    ["Before", ["as", [systemdName(bootUnitName(prefix), prefix)]]],
    ["Restart", ["s", RESTART[spec.restartPolicy]]],
    // How the launcher refuses to run a unit that has ended.
    ["RestartPreventExitStatus", ["(aiai)", [[], [SIGSTKFLT]]]],
    ["KillMode", ["s", "mixed"]],
    // To systemd, a timeout of 0 is none.
    ["KillSignal", ["i", graceUs > 0 ? signalNumber(spec.stop.signal) : SIGKILL]],
    ["TimeoutStopUSec", ["t", graceUs || KILL_TIMEOUT_US]],
    ["OOMPolicy", ["s", "continue"]],
    ...limitsOf(spec.limits).flatMap(limitProperties),
  ];
  if (spec.restartPolicy === "OnFailure") {
    // systemd would count death by these as success.
    properties.push(["RestartForceExitStatus", ["(aiai)", [[], [SIGHUP, SIGINT, SIGPIPE, SIGTERM]]]]);
  }
  if (spec.fdStore) properties.push(["FileDescriptorStoreMax", ["u", spec.fdStore]], ["NotifyAccess", ["s", "main"]]);
  return [systemdName(spec.name, prefix), properties];
}

export function copierDefinition(start: Start): Definition {
  return [
    copierName(start.prefix, start.id),
    [
      ...common(start, `Output of ${start.spec.name}`, "copy"),
      ["Slice", ["s", sliceName(start.prefix)]],
      ["Restart", ["s", "always"]],
      ["StopWhenUnneeded", ["b", true]],
      ["CollectMode", ["s", "inactive-or-failed"]],
    ],
  ];
}

export function sliceDefinition(slice: string): Definition {
  return [slice, [["StopWhenUnneeded", ["b", true]]]];
}

/** The start that a loaded unit was defined for, if `serviceDefinition` defined it. */
export function startIDOf(unit: UnitProperties | undefined): string | undefined {
  const [role, , , id = ""] = unit?.ExecStart?.[0]?.[1].slice(-4) ?? [];
  return role === "launch" && /^[0-9a-f]+$/.test(id) ? id : undefined;
}

/** The launcher waits out the backoff itself, since systemd has none before version 254. */
function common(start: Start, description: string, role: string): Property[] {
  return [
    ["Description", ["s", description]],
    ["ExecStart", command(start, role)],
    ["Environment", ["as", ["LC_ALL=C", "GOMAXPROCS=1"]]],
    ["RestartUSec", ["t", RESTART_DELAY_US]],
    ["StartLimitIntervalUSec", ["t", 0]],
  ];
}

/**
 * A reload makes systemd read a transient unit back from a file that it wrote, and version 252 loses
 * ExecStartEx and garbles "$" on that trip. So any path but the plainest travels in hexadecimal.
 */
function command({ program, folder, spec, id }: Start, role: string): Property[1] {
  const hex = (text: string): string => Buffer.from(text).toString("hex");
  const isPlain = (path: string): boolean => /^[\w/.-]+$/.test(path);
  const words = ["supervise", role, isPlain(folder) ? folder : hex(folder), spec.name, id];
  const argv = [...(isPlain(program) ? [program] : throughShell(program)), ...words];
  const ignoreFailure = role === "finish";
  return ["a(sasb)", [[argv[0], argv, ignoreFailure]]];
}

/** Words that run `program` and hold no dollar sign: the shell's own script travels as printf's escapes. */
function throughShell(program: string): string[] {
  const script = `exec '${program.replaceAll("'", "'\\''")}' "$@"`;
  const escapes = [...Buffer.from(script)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  return ["/bin/sh", "-c", `eval "\`printf '${escapes}'\`"`, "sh"];
}

export function limitProperties({ key, value }: Limit): Property[] {
  const numbers = {
    memoryMaxBytes: { MemoryMax: value, MemorySwapMax: 0 },
    cpuWeight: { CPUWeight: value },
    cpuQuotaPercent: { CPUQuotaPerSecUSec: value * 10_000 },
    tasksMax: { TasksMax: Math.max(value, LEAST_TASKS) },
  }[key];
  return Object.entries(numbers).map(([name, number]) => [name, ["t", number]]);
}
