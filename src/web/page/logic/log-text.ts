const MOST_CHARACTERS = 400_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
const CONTROLS = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\0-\x08\x0b-\x1f\x7f]/g;

/** The end of a log that has grown, from the start of a line where there is one. */
export function appended(log: string, more: string): string {
  const all = log + more;
  if (all.length <= MOST_CHARACTERS) return all;
  const end = all.slice(-MOST_CHARACTERS);
  return end.slice(end.indexOf("\n") + 1) || end;
}

/** Without what was meant for a terminal. */
export function plainText(log: string): string {
  return log.replace(CONTROLS, "");
}
