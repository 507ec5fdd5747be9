import { InvalidArgumentError } from "commander";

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

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
