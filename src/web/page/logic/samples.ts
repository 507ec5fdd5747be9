// Turns readings of a VMM into the points of its plots.
import type { Usage } from "../../../protocol/streams.ts";

export const HISTORY_MS = 15 * 60_000;
/** Readings that are further apart are not joined. */
const GAP_MS = 15_000;

export interface Sample {
  /** By the browser's clock. */
  at: number;
  reading: Usage;
  /** 100 is one core. The first of a run has none, nor has the first after a gap. */
  cpuPercent?: number;
}

export interface Point {
  at: number;
  value: number;
}

export function withReading(samples: Sample[], reading: Usage, at: number): Sample[] {
  const last = samples.at(-1)?.reading;
  const elapsedMs = last?.run === reading.run ? reading.uptimeMs - last.uptimeMs : 0;
  const joined = last && elapsedMs > 0 && elapsedMs <= GAP_MS;
  const cpuPercent = joined ? (100_000 * (reading.cpuSeconds - last.cpuSeconds)) / elapsedMs : undefined;
  return [...samples.filter((sample) => sample.at > at - HISTORY_MS), { at, reading, cpuPercent }];
}

/** The unbroken stretches of one measure. */
export function linesOf(samples: Sample[], measure: (sample: Sample) => number | undefined): Point[][] {
  const lines: Point[][] = [];
  for (const sample of samples) {
    if (sample.cpuPercent === undefined || lines.length === 0) lines.push([]);
    const value = measure(sample);
    if (value !== undefined) lines.at(-1)?.push({ at: sample.at, value });
  }
  return lines.filter((line) => line.length > 0);
}
