import type { Progress } from "./progress.ts";
import { MIB } from "./quantity.ts";

export type Meter = (doneBytes: number, totalBytes?: number) => void;

const STEP_WITHOUT_TOTAL_MIB = 64;

/** Reports how far `step` has come, in whole percents, and only when that changes. */
export function meter(step: string, progress: Progress): Meter {
  let shown = "";
  return (doneBytes, totalBytes) => {
    const amount = totalBytes
      ? `${Math.floor((100 * doneBytes) / totalBytes)}%`
      : `${Math.floor(doneBytes / MIB / STEP_WITHOUT_TOTAL_MIB) * STEP_WITHOUT_TOTAL_MIB}Mi`;
    if (amount !== shown) progress(`${step} (${amount})`);
    shown = amount;
  };
}
