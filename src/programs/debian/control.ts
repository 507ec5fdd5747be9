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
    const [, name, value] = /^([^\s:]+):(.*)/.exec(line) ?? [];
    if (name) {
      field = name.toLowerCase();
      stanza[field] = value?.trim();
    } else if (field && line.trim()) {
      stanza[field] += `\n${line.trim()}`;
    }
  }
  return stanza;
}

export function wordsOf(value: string | undefined): string[] {
  return value?.split(/\s+/).filter(Boolean) ?? [];
}
