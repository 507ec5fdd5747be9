// Searching, sorting and windowing a long list.
export type SortValue = string | number | undefined;

const OVERSCAN_ROWS = 10;
const collator = new Intl.Collator("en", { numeric: true });

/** Every word must be somewhere in the text, and none that begins with a minus. */
export function matcher(search: string): (text: string) => boolean {
  const words = search.toLowerCase().match(/\S+/g) ?? [];
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => (/^-./.test(word) ? !lower.includes(word.slice(1)) : lower.includes(word)));
  };
}

/** vm-2 comes before vm-10. Blanks come last either way, and equals keep their order. */
export function sortedBy<T>(items: T[], valueFor: (item: T) => SortValue, descending = false): T[] {
  const compare = (a: SortValue, b: SortValue): number => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    const order = typeof a === "number" && typeof b === "number" ? a - b : collator.compare(`${a}`, `${b}`);
    return descending ? -order : order;
  };
  return items
    .map((item) => ({ item, value: valueFor(item) }))
    .sort((a, b) => compare(a.value, b.value))
    .map(({ item }) => item);
}

/** The rows to draw, with some to spare on each side. A list that has just shrunk may be scrolled past its end. */
export function windowOf(count: number, rowPx: number, topPx: number, heightPx: number): [from: number, to: number] {
  const fitting = Math.ceil(heightPx / rowPx);
  const first = Math.min(Math.floor(topPx / rowPx), count - fitting);
  return [Math.max(0, first - OVERSCAN_ROWS), Math.min(count, Math.max(0, first) + fitting + OVERSCAN_ROWS)];
}
