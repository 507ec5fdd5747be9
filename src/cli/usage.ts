import { Argument, InvalidArgumentError } from "commander";
import { SIZE_PATTERN } from "../api/quantity.ts";

export const EXIT = { failed: 1, usage: 2, failedBeforeGuest: 255 } as const;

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

export function size(text: string): string {
  if (!new RegExp(SIZE_PATTERN).test(text)) throw new InvalidArgumentError("It must be a size such as 512Mi or 2Gi.");
  return text;
}

/** Also as kubectl and ssh would have it: vm/NAME and root@NAME. */
export function machineName(): Argument {
  return new Argument("<name>").argParser((text) => text.replace(/^(root@|(vm|virtualmachine[a-z.]*)\/)/, ""));
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
