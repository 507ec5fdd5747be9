import { cell, useCell } from "./cell.ts";

const now = cell(Date.now());
setInterval(() => document.hidden || now.set(Date.now()), 1000);

/** The wall clock, to the second. */
export function useNow(): number {
  return useCell(now);
}
