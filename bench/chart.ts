import type { Result } from "./ratio.ts";

const LABEL = 460;
const PLOT = 340;
const ROW = 30;
const TOP = 34;

/** Each ratio as a bar, with its interval as a line. Both are drawn as shares of the target, so that one scale fits all. */
export function chart(results: Result[]): string {
  const rows = results.filter(({ interval }) => interval);
  const most = Math.ceil(Math.max(1, ...rows.map(({ target, interval }) => interval[1] / target)) * 2) / 2;
  const x = (share: number) => (LABEL + (share / most) * PLOT).toFixed(1);
  const width = LABEL + PLOT + 70;
  const bottom = TOP + rows.length * ROW;
  const grid = Array.from({ length: most * 2 + 1 }, (_, index) => index / 2).map(
    (share) =>
      `<path d="M${x(share)} ${TOP}V${bottom}" stroke="#ddd"/><text x="${x(share)}" y="${bottom + 16}" text-anchor="middle">${share * 100}%</text>`,
  );
  const bars = rows.flatMap(({ title, value, target, interval }, index) => {
    const y = TOP + (index + 0.5) * ROW;
    return [
      `<text x="${LABEL - 8}" y="${y + 4}" text-anchor="end">${title}</text>`,
      `<path d="M${x(0)} ${y}H${x(value / target)}" stroke="${value <= target ? "#5b9bd5" : "#e8a04c"}" stroke-width="16"/>`,
      `<path d="M${x(interval[0] / target)} ${y}H${x(interval[1] / target)}" stroke="#222" stroke-width="1.5"/>`,
      `<text x="${width - 10}" y="${y + 4}" text-anchor="end">${value.toFixed(2)}×</text>`,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${bottom + 26}" font-family="sans-serif" font-size="13" fill="#222">`,
    "<title>Benchmark ratios</title>",
    '<rect width="100%" height="100%" fill="#fff"/>',
    '<text x="10" y="20">Each ratio as a share of its target, which is the red line. Lower is better, and orange misses. The black line is the 95% interval.</text>',
    ...grid,
    ...bars,
    `<path d="M${x(1)} ${TOP}V${bottom}" stroke="#c0392b" stroke-width="2"/>`,
    "</svg>\n",
  ].join("\n");
}
