// The entries of spec.allow, and the text form that flags and annotations give them in.
import { overlaps, parseRange } from "./addresses.ts";

export interface AllowEntry {
  /** An IPv4 address or range, a name, or "*." and a name. */
  to: string;
  /** TCP and UDP ports. Without them, all traffic. */
  ports?: number[];
}

const OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
const RANGE = `(${OCTET}\\.){3}${OCTET}(/(3[0-2]|[12]?[0-9]))?`;
/** The last label begins with a letter, so a mistyped address is not taken for a name. */
const NAME = "(\\*\\.)?([a-zA-Z0-9_][a-zA-Z0-9_-]{0,62}\\.)*[a-zA-Z][a-zA-Z0-9-]{0,62}\\.?";

/** These go into the filter's and the resolver's configuration, so nothing else may pass. */
export const DESTINATION = new RegExp(`^(${RANGE}|${NAME})$`);
export const ALLOW_TEXT = `^(${RANGE}|${NAME})(:[1-9][0-9]{0,4})?$`;
export const ALLOW_FORM = "HOST[:PORT], such as pypi.org:443, *.example.com or 10.0.0.0/24:5432";

/** Addresses that mean the host itself. No entry opens them. */
export const HOST_ALIASES = ["0.0.0.0/8", "127.0.0.0/8"];
export const NOT_INTERNET = [
  "10.0.0.0/8",
  "100.64.0.0/10",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "198.18.0.0/15",
  "224.0.0.0/3",
];

export function isPublic(range: string): boolean {
  return ![...HOST_ALIASES, ...NOT_INTERNET].some((other) => overlaps(parseRange(other), parseRange(range)));
}

/** Only such an entry opens private addresses. A wider one, such as 0.0.0.0/0, opens just its public part. */
export function isPrivateRange({ to }: AllowEntry): boolean {
  return NOT_INTERNET.some((range) => entryCovers({ to: range }, { to }));
}

export function isRange({ to }: AllowEntry): boolean {
  return /^[0-9./]+$/.test(to);
}

export function canonicalName(name: string): string {
  return name.toLowerCase().replace(/\.$/, "");
}

/** "*.example.com" covers every name below example.com, and not example.com itself. `name` may be a wildcard too. */
export function nameCovers(pattern: string, name: string): boolean {
  const wide = canonicalName(pattern);
  const narrow = canonicalName(name);
  return wide === narrow || (wide.startsWith("*.") && narrow.endsWith(wide.slice(1)));
}

/** Whether all that `narrow` opens is opened by `wide` too. */
function entryCovers(wide: AllowEntry, narrow: AllowEntry): boolean {
  const hasPorts = !wide.ports || narrow.ports?.every((port) => wide.ports?.includes(port)) === true;
  if (!hasPorts || isRange(wide) !== isRange(narrow)) return false;
  if (!isRange(wide)) return nameCovers(wide.to, narrow.to);
  const outer = parseRange(wide.to);
  const inner = parseRange(narrow.to);
  return overlaps(outer, inner) && outer.size >= inner.size;
}

/** Undefined for text that is not in ALLOW_FORM. */
export function parseAllowEntry(text: string): AllowEntry | undefined {
  const [, to = "", port] = /^([^:]*)(?::(\d{1,5}))?$/.exec(text) ?? [];
  if (to.length > 253 || !DESTINATION.test(to)) return undefined;
  if (port === undefined) return { to };
  return Number(port) >= 1 && Number(port) <= 65_535 ? { to, ports: [Number(port)] } : undefined;
}

export function formatAllowEntry({ to, ports }: AllowEntry): string[] {
  return ports ? ports.map((port) => `${to}:${port}`) : [to];
}

/** Whether a ceiling of `wide` lets a VM list `narrow`. */
export function entryPermits(wide: AllowEntry, narrow: AllowEntry): boolean {
  return entryCovers(wide, narrow) && isPrivateRange(wide) === isPrivateRange(narrow);
}
