export function page(title: string, ...blocks: string[]): string {
  const note = '<!-- Written by "npm run reference". Edit the source, and run that again. -->';
  return `${[note, `# ${title}`, ...blocks.filter(Boolean)].join("\n\n")}\n`;
}

/** Aligned as Biome would have it. Leaves out the columns that no row fills. */
export function table(heads: string[], rows: string[][]): string {
  if (rows.length === 0) return "";
  const columns = heads.flatMap((head, at) => {
    const cells = rows.map((row) => (row[at] ?? "").replaceAll("|", "\\|"));
    if (!cells.some(Boolean)) return [];
    const width = Math.max(...[head, ...cells].map(({ length }) => length));
    return [[head, "-".repeat(width), ...cells].map((cell) => cell.padEnd(width))];
  });
  const line = (_: unknown, at: number): string => `| ${columns.map((column) => column[at]).join(" | ")} |`;
  return Array.from({ length: rows.length + 2 }, line).join("\n");
}

export function code(text: string): string {
  return `\`${text}\``;
}

export function codes(texts: readonly unknown[]): string {
  return texts.map((text) => code(String(text))).join(", ");
}

/** Plain text, with what Markdown would take for its own escaped. */
export function prose(text: string): string {
  return text.replace(/[\\<*$]/g, "\\$&");
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
