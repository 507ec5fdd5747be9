// A guest chooses its files' names, so they are made harmless before they are shown or saved under.

const MOST_CHARACTERS = 200;

/** Control characters, and those that hide or reverse text, become a visible mark. */
export function visibleName(name: string): string {
  return name.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "\ufffd");
}

/** The name under which the browser saves the file at a guest's path. */
export function savedName(path: string): string {
  const last = visibleName(path.slice(path.lastIndexOf("/") + 1)).replace(/[\ufffd\\:*?"<>|]/g, "_");
  const name = [...last].slice(-MOST_CHARACTERS).join("");
  return /^[.\s]*$/.test(name) ? "download" : name;
}
