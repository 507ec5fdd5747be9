import type { Result } from "./ratio.ts";

const LABEL = 300;
const PLOT = 420;
const ROW = 30;
const TOP = 34;

/** Each ratio as a bar, with its interval as a line and its target as a mark. */
export function chart(results: Result[]): string {
  const rows = results.filter(({ interval }) => interval);
  const most = Math.ceil(Math.max(1, ...rows.flatMap(({ target, interval }) => [target, interval[1]])) * 2) / 2;
  const x = (value: number) => (LABEL + (value / most) * PLOT).toFixed(1);
  const width = LABEL + PLOT + 70;
  const bottom = TOP + rows.length * ROW;
  const grid = Array.from({ length: most * 2 + 1 }, (_, index) => index / 2).map(
    (value) =>
      `<path d="M${x(value)} ${TOP}V${bottom}" stroke="${value === 1 ? "#888" : "#ddd"}"/><text x="${x(value)}" y="${bottom + 16}" text-anchor="middle">${value}×</text>`,
  );
  const bars = rows.flatMap(({ title, value, target, interval }, index) => {
    const y = TOP + (index + 0.5) * ROW;
    return [
      `<text x="${LABEL - 8}" y="${y + 4}" text-anchor="end">${title}</text>`,
      `<path d="M${x(0)} ${y}H${x(value)}" stroke="${value <= target ? "#5b9bd5" : "#e8a04c"}" stroke-width="16"/>`,
      `<path d="M${x(interval[0])} ${y}H${x(interval[1])}" stroke="#222" stroke-width="1.5"/>`,
      `<path d="M${x(target)} ${y - 12}v24" stroke="#c0392b" stroke-width="2"/>`,
      `<text x="${width - 10}" y="${y + 4}" text-anchor="end">${value.toFixed(2)}×</text>`,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${bottom + 26}" font-family="sans-serif" font-size="13" fill="#222">`,
    "<title>Benchmark ratios</title>",
    '<rect width="100%" height="100%" fill="#fff"/>',
    '<text x="10" y="20">Lower is better. The black line is the 95% interval, and the red mark the target. Orange misses it.</text>',
    ...grid,
    ...bars,
    "</svg>\n",
  ].join("\n");
}
