// How wide a text is in a table's cell, so that a column can be made to hold it.

const MOST_REMEMBERED = 50_000;

const context = document.createElement("canvas").getContext("2d");
const widths = new Map<string, number>();

export function textWidthPx(text: string): number {
  const known = widths.get(text);
  if (known !== undefined || !context) return known ?? 0;
  if (widths.size === MOST_REMEMBERED) widths.clear();
  if (widths.size === 0) {
    const { fontSize, fontFamily } = getComputedStyle(document.body);
    context.font = `500 ${fontSize} ${fontFamily}`;
  }
  // The page's digits are all as wide as a zero, which a canvas can't be told.
  const width = Math.ceil(context.measureText(text.replace(/\d/g, "0")).width);
  widths.set(text, width);
  return width;
}
