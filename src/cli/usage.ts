import { Argument, InvalidArgumentError } from "commander";
import { SIZE_PATTERN } from "../system/quantity.ts";

export const EXIT = { failed: 1, usage: 2, brokenPipe: 141, failedBeforeGuest: 255 } as const;

/** The command line was wrong, and nothing was done. */
export class UsageError extends Error {}

export interface GlobalOptions {
  kubeconfig?: string;
  namespace?: string;
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,10}$/.test(text) || Number(text) < 1)
    throw new InvalidArgumentError("It must be a whole number, 1 or more.");
  return Number(text);
}

export function count(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("It must be a whole number, 0 or more.");
  return Number(text);
}

export function price(text: string): number {
  if (!/^\d{1,9}(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It must be a number, such as 0.05.");
  return Number(text);
}

export function size(text: string): string {
  if (!new RegExp(SIZE_PATTERN).test(text)) throw new InvalidArgumentError("It must be a size such as 512Mi or 2Gi.");
  return text;
}

/** Also as kubectl and ssh would have it: vm/NAME and root@NAME. */
export function machineName(): Argument {
  return new Argument("<name>").argParser((text) => bareName(text.replace(/^root@/, "")));
}

export function bareName(text: string): string {
  return text.replace(/^(vm|virtualmachine[a-z.]*)\//, "");
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name = "", value = process.env[name]] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError("It must be NAME=value, with a name of letters, digits and underscores.");
  if (value === undefined) throw new InvalidArgumentError(`${name} is not set here, so write ${name}=value.`);
  return { ...earlier, [name]: value };
}

/** To seconds, from such as 90, 15m, 12h or 30d. */
export function duration(text: string): number {
  const [, amount, unit = ""] = /^(\d{1,9})([smhd]?)$/.exec(text) ?? [];
  const seconds = Number(amount) * ({ m: 60, h: 3600, d: 86_400 }[unit] ?? 1);
  if (seconds >= 1 && seconds <= 3650 * 86_400) return seconds;
  throw new InvalidArgumentError("It must be from 1s to 3650d, such as 90s, 15m, 12h or 30d.");
}
