/** Resolves to milliseconds, or to several figures of one run by name. */
export type Trial = () => Promise<number | Record<string, number>>;

export interface Side {
  name: string;
  samples: number[];
}

export interface Result {
  title: string;
  value: number;
  /** "x" for a ratio. */
  unit: string;
  target: number;
  /** At 95%, by a bootstrap over rounds. */
  interval?: [number, number];
  sides?: Side[];
  sideUnit?: string;
  detail?: string;
  /** What it was worked out from, where that is not `sides`. */
  readings?: object[];
}

const RESAMPLES = 2000;

function quantile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = share * (sorted.length - 1);
  const [below = 0, above = 0] = [sorted[Math.floor(at)], sorted[Math.ceil(at)]];
  return below + (above - below) * (at % 1);
}

export const median = (values: number[]): number => quantile(values, 0.5);

/** Runs every trial once to warm up, and then `rounds` times, each going first in its turn. */
export async function interleave(
  title: string,
  rounds: number,
  trials: Record<string, Trial>,
): Promise<Record<string, Side>> {
  const sides: Record<string, Side> = {};
  const entries = Object.entries(trials);
  for (let round = 0; round <= rounds; round++) {
    const first = round % entries.length;
    for (const [trialName, trial] of [...entries.slice(first), ...entries.slice(0, first)]) {
      const taken = await trial();
      for (const [name, ms] of Object.entries(typeof taken === "number" ? { [trialName]: taken } : taken)) {
        sides[name] ??= { name, samples: [] };
        if (round > 0) sides[name].samples.push(Math.round(ms * 10) / 10);
      }
    }
    console.error(`${title}: ${round}/${rounds}`);
  }
  return sides;
}

export function ratio(title: string, target: number, measured: Side, baseline: Side, sideUnit = "ms"): Result {
  const rounds = measured.samples.length;
  const ratios = Array.from({ length: RESAMPLES }, () => {
    const picks = measured.samples.map(() => Math.floor(Math.random() * rounds));
    const medianOf = ({ samples }: Side) => median(picks.map((pick) => samples[pick]));
    return medianOf(measured) / medianOf(baseline);
  });
  const value = median(measured.samples) / median(baseline.samples);
  return {
    title,
    target,
    value,
    unit: "x",
    interval: [quantile(ratios, 0.025), quantile(ratios, 0.975)],
    sides: [measured, baseline],
    sideUnit,
  };
}

/** The first trial over the second. */
export async function compare(
  title: string,
  rounds: number,
  target: number,
  trials: Record<string, Trial>,
): Promise<Result[]> {
  const sides = await interleave(title, rounds, trials);
  const [measured, baseline] = Object.keys(trials).map((name) => sides[name]);
  return [ratio(title, target, measured, baseline)];
}

export function describe({ title, value, unit, target, interval, sides, sideUnit, detail }: Result): string {
  const spread = interval ? ` (95% interval ${interval.map((end) => end.toFixed(2)).join("-")})` : "";
  const verdict = `${value <= target ? "meets" : "MISSES"} the target of ${target}${unit}`;
  const medians = sides?.map(({ name, samples }) => `${name} ${Math.round(median(samples))} ${sideUnit}`);
  const more = [medians && `${medians.join(", ")}; medians of ${sides[0].samples.length}`, detail]
    .filter(Boolean)
    .join("; ");
  return `${title}: ${Number(value.toFixed(2))}${unit}${spread}, which ${verdict}${more ? `\n  ${more}` : ""}`;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}
