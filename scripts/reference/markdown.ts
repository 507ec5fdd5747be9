export function page(title: string, ...blocks: string[]): string {
  const note = '<!-- Written by "npm run reference". Edit the source, and run that again. -->';
  return `${[note, `# ${title}`, ...blocks.filter(Boolean)].join("\n\n")}\n`;
}

/** Leaves out the columns that no row fills. */
export function table(heads: string[], rows: string[][]): string {
  if (rows.length === 0) return "";
  const line = (cells: string[]): string => {
    const kept = cells.filter((_, column) => rows.some((row) => row[column]));
    return `| ${kept.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  };
  return [heads, heads.map(() => "---"), ...rows].map(line).join("\n");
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
