const WORD = /(?:\\.?|"(?:\\.|[^"\\])*"?|'[^']*'?|[^\s\\"'])+/gs;
const PIECE = /\\(.?)|"((?:\\.|[^"\\])*)"?|'([^']*)'?|[^\\"']+/gs;
const ASSIGNMENT = /^\w+=/;

/** The words after the program's name. The last is the one being typed, which may be empty. Nothing is run. */
export function splitLine(line: string): string[] {
  const words: string[] = line.match(WORD) ?? [];
  if (!line.endsWith(words.at(-1) ?? "")) words.push("");
  const program = words.findIndex((word) => !ASSIGNMENT.test(word));
  return words.slice(program + 1).map(unquote);
}

function unquote(word: string): string {
  return word
    .replace(/^~(?=\/)/, () => "$HOME")
    .replace(
      PIECE,
      (bare, escaped?: string, double?: string, single?: string) => escaped ?? single ?? withVariables(double ?? bare),
    );
}

function withVariables(text: string): string {
  return text.replace(
    /\\(["\\$`])|\$(\w+)|\$\{(\w+)\}/g,
    (whole, escaped?: string, plain?: string, braced?: string) =>
      escaped ?? process.env[plain ?? braced ?? ""] ?? whole,
  );
}
