// Debian's control format, which release files, package indexes and .sources files share.

/** Values by lower-case field name. A value's continuation lines are joined to it with line breaks. */
export type Stanza = Record<string, string | undefined>;

export function splitStanzas(text: string): string[] {
  return text.split(/\n[ \t]*\n/);
}

export function parseStanza(text: string): Stanza {
  const stanza: Stanza = {};
  let field = "";
  for (const line of text.split("\n")) {
    if (line.startsWith("#")) continue;
    const start = /^([^\s:]+):(.*)/.exec(line);
    if (start) {
      field = start[1]?.toLowerCase() ?? "";
      stanza[field] = start[2]?.trim();
    } else if (field && line.trim()) {
      stanza[field] += `\n${line.trim()}`;
    }
  }
  return stanza;
}

export function wordsOf(value: string | undefined): string[] {
  return value?.split(/\s+/).filter(Boolean) ?? [];
}
