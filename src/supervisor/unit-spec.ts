import { constants } from "node:os";
import { systemClock } from "../system/clock.ts";
import type { UnitSpec } from "./supervisor.ts";
import type { Field } from "./unit-record.ts";

/** What is safe as a file's name and a systemd unit's alike. The supervisors' own files begin with a dot. */
const NAME = /^\w[\w.:-]{0,199}$/;

export function isOwnName(name: string, prefix: string): boolean {
  return name.startsWith(prefix) && NAME.test(name);
}

export function checkOwnName(name: string, prefix: string): void {
  if (isOwnName(name, prefix)) return;
  throw new Error(
    `unit name ${JSON.stringify(name)} must begin with "${prefix}" and have at most 200 letters, digits and "_.:-"`,
  );
}

/** Throws unless the spec can be carried out as it is. No message quotes an argument or a variable's value. */
export function checkSpec(spec: UnitSpec, prefix: string): void {
  checkOwnName(spec.name, prefix);
  const fault = faultIn(spec);
  if (fault) throw new Error(`unit ${spec.name} can't be started: ${fault}`);
}

function faultIn(spec: UnitSpec): string | undefined {
  const paths = [spec.argv[0] ?? "", spec.workDir, spec.output.stdout, spec.output.stderr];
  const texts = [...paths, ...spec.argv, ...Object.entries(spec.env).flat(), spec.privateHostname ?? ""];
  const ids = spec.user ? [spec.user.uid, spec.user.gid, ...spec.user.groups] : [];
  const badLimit = Object.entries(spec.limits).find(([, value]) => value !== undefined && !isPositive(value));
  if (texts.some((text) => text.includes("\0"))) return "an argument, variable or path holds a NUL character";
  if (paths.some((path) => !path.startsWith("/"))) return "its program, folder and output need absolute paths";
  if (Object.keys(spec.env).some((name) => !/^[^=]+$/.test(name))) return `a variable's name is empty or holds "="`;
  if (ids.some((id) => id !== id >>> 0 || id === 2 ** 32 - 1)) return "user and group ids must be 0 to 4294967294";
  if (signalNumber(spec.stop.signal) === undefined) return `${spec.stop.signal} is not a signal, such as SIGTERM`;
  if (spec.stop.graceSeconds !== 0 && !isPositive(spec.stop.graceSeconds)) return "its grace must be 0 or more";
  if (!(spec.output.capBytes >= 2)) return "its output cap must be at least 2 bytes";
  if (badLimit) return `limits.${badLimit[0]} must be above 0`;
  if ((spec.limits.cpuWeight ?? 1) > 10_000) return "limits.cpuWeight must be 1 to 10000";
  if (spec.slice && !/^[\w.:-]{1,48}$/.test(spec.slice)) return `its slice needs 1 to 48 letters, digits and "_.:-"`;
  return undefined;
}

function isPositive(value: number): boolean {
  return Number.isFinite(value) && value > 0;
}

export function signalNumber(name: string): number | undefined {
  return (constants.signals as Record<string, number>)[name.startsWith("SIG") ? name : `SIG${name}`];
}

/** The part of a record that both backends share. */
export function specFields(spec: UnitSpec, id: string, program: string): Field[] {
  const fields: Field[] = [
    ["id", id],
    ["boot", systemClock.bootID()],
    ["program", program],
    ["restartKey", JSON.stringify(spec.restartKey)],
    ["policy", spec.restartPolicy],
    ["workDir", spec.workDir],
    ["stopSignal", signalNumber(spec.stop.signal) ?? constants.signals.SIGTERM],
    ["graceMs", Math.round(spec.stop.graceSeconds * 1000)],
    ["stdout", spec.output.stdout],
    ["stderr", spec.output.stderr],
    ["capBytes", spec.output.capBytes],
    ...spec.argv.map((word): Field => ["arg", word]),
    ...Object.entries(spec.env).map(([name, value]): Field => ["env", `${name}=${value}`]),
  ];
  if (spec.privateHostname) fields.push(["hostname", spec.privateHostname]);
  if (spec.user) {
    fields.push(["uid", spec.user.uid], ["gid", spec.user.gid], ...spec.user.groups.map((id): Field => ["group", id]));
  }
  return fields;
}
