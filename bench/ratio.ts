export type Trial = () => Promise<number>;

const RESAMPLES = 2000;

function quantile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = share * (sorted.length - 1);
  const [below = 0, above = 0] = [sorted[Math.floor(at)], sorted[Math.ceil(at)]];
  return below + (above - below) * (at % 1);
}

const median = (values: number[]): number => quantile(values, 0.5);

function summary(name: string, ms: number[]): string {
  const [low, middle, high] = [0.25, 0.5, 0.75].map((share) => Math.round(quantile(ms, share)));
  return `${name} ${middle} ms (quartiles ${low}-${high})`;
}

/**
 * Runs both trials once to warm up, then `rounds` times each, taking turns to go first. The
 * interval is a bootstrap over rounds.
 */
export async function compare(
  title: string,
  rounds: number,
  target: number,
  trials: Record<string, Trial>,
): Promise<string> {
  const entries = Object.entries(trials).map(([name, trial]) => ({ name, trial, ms: [] as number[] }));
  for (let round = 0; round <= rounds; round++) {
    for (const { trial, ms } of round % 2 ? entries : entries.toReversed()) {
      const taken = await trial();
      if (round > 0) ms.push(taken);
    }
    console.error(`${title}: ${round}/${rounds}`);
  }
  const [measured = [], baseline = []] = entries.map(({ ms }) => ms);
  const ratios = Array.from({ length: RESAMPLES }, () => {
    const picks = measured.map(() => Math.floor(Math.random() * rounds));
    const medianOf = (ms: number[]) => median(picks.map((pick) => ms[pick] ?? 0));
    return medianOf(measured) / medianOf(baseline);
  });
  const ratio = median(measured) / median(baseline);
  const interval = [0.025, 0.975].map((share) => quantile(ratios, share).toFixed(2)).join("-");
  const verdict = `${ratio <= target ? "meets" : "MISSES"} the target of ${target}x`;
  const times = entries.map(({ name, ms }) => summary(name, ms)).join(", ");
  return `${title}: ${ratio.toFixed(2)}x (95% interval ${interval}), which ${verdict}\n  ${times}; ${rounds} of each`;
}
