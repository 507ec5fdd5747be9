// Matches *, ? and [...] in a guest's path, as scp does. The matching is done here, so a guest can't slip in any name.
import { GuestError, type Vm } from "../../client/index.ts";
import { hasCode } from "../../system/errors.ts";

const WILDCARD = /[*?]|\[.+\]/s;
const MAX_MATCHES = 100_000;

/** A path that matches nothing stands for itself. */
export async function expandWildcards(
  vm: Pick<Vm, "readdir">,
  path: string,
  user: string | undefined,
): Promise<string[]> {
  const parts = path.split("/");
  const first = parts.findIndex((part) => WILDCARD.test(part));
  if (first < 0) return [path];
  let found = [parts.slice(0, first)];
  for (const part of parts.slice(first)) {
    const below: string[][] = [];
    for (const folder of found) {
      const names = await namesIn(vm, folder.length === 0 ? "." : `${folder.join("/")}/`, user);
      for (const name of names ? matching(part, names) : []) below.push([...folder, name]);
      if (below.length > MAX_MATCHES) throw new Error(`${path} matches over ${MAX_MATCHES} files; copy their folder`);
    }
    found = below;
  }
  return found.length > 0 ? found.map((each) => each.join("/")) : [path];
}

/** Undefined for what is not a folder that can be listed. */
function namesIn(vm: Pick<Vm, "readdir">, folder: string, user: string | undefined): Promise<string[] | undefined> {
  return vm.readdir(folder, { user }).catch((error) => {
    if (hasCode(error, "NoGuestAgent") || (error instanceof GuestError && hasCode(error, "ENOENT", "ENOTDIR")))
      return undefined;
    throw error;
  });
}

/** A file that is really named like the pattern, such as "[id].js", is the only match. */
function matching(pattern: string, names: string[]): string[] {
  if (["", ".", ".."].includes(pattern) || names.includes(pattern)) return [pattern];
  const matcher = new RegExp(`^${pattern.startsWith(".") ? "" : "(?!\\.)"}${toRegExp(pattern)}$`, "su");
  return names.filter((name) => matcher.test(name));
}

function toRegExp(pattern: string): string {
  const literal = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return pattern.replace(/\[([!^]?)(.[^\]]*)\]|./gsu, (token, negation?: string, members?: string) => {
    if (members !== undefined) return `[${negation ? "^" : ""}${members.replace(/[^-]/gu, literal)}]`;
    if (token === "*") return ".*";
    return token === "?" ? "." : literal(token);
  });
}
