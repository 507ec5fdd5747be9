// The names on an allow-list, as the resolver and the filter share them. dnsmasq puts each address that it answers
// with into an nftables set, and the filter opens that set.
import { type AllowEntry, canonicalName, isRange, nameCovers } from "./allow-list.ts";
import type { EgressPolicy } from "./live-settings.ts";
import { shortID } from "./names.ts";

/** dnsmasq picks a set by the longest domain that a name ends in, so a name and those below it share one. */
export interface AllowedDomain {
  domain: string;
  resolvesItself: boolean;
  resolvesBelow: boolean;
  /** The set's name changes with what may fill it. */
  set: string;
  /** Undefined stands for all traffic. */
  ports?: number[];
}

/** The entries that cover a domain's own name, and those that cover the names below it. */
interface Coverage {
  domain: string;
  itself: AllowEntry[];
  below: AllowEntry[];
}

/** Under any other egress every name resolves, and all that a name could open is open already. */
function coverageOf({ egress, allow = [] }: EgressPolicy): Coverage[] {
  const named = egress === "none" ? allow.filter((entry) => !isRange(entry)) : [];
  const domains = new Set(named.map(({ to }) => canonicalName(to).replace(/^\*\./, "")));
  return [...domains].map((domain) => ({
    domain,
    itself: named.filter(({ to }) => nameCovers(to, domain)),
    below: named.filter(({ to }) => nameCovers(to, `*.${domain}`)),
  }));
}

/** A shared set never opens a port for a name that does not list it. */
export function allowedDomains(policy: EgressPolicy): AllowedDomain[] {
  return coverageOf(policy).flatMap((coverage) => {
    const { domain, itself, below } = withoutWidening(coverage);
    const ports = commonPorts([itself, below].filter((entries) => entries.length > 0).map(portsOf));
    const scope = { domain, resolvesItself: itself.length > 0, resolvesBelow: below.length > 0 };
    const closed = { ...scope, resolvesItself: false, resolvesBelow: false };
    const set = `name_${shortID(JSON.stringify(scope))}`;
    return ports?.length === 0 ? { ...closed, set } : { ...scope, set, ports };
  });
}

/** Names a domain that gets fewer ports than the list asks for, if there is one. */
export function portConflictIn(policy: EgressPolicy): string | undefined {
  const conflict = coverageOf(policy).map(withoutWidening).find(hasDifferentPorts);
  if (!conflict) return undefined;
  return `${conflict.domain} and *.${conflict.domain} must have the same ports; until then each gets only those that both have`;
}

/** If the two sides differ, and one is covered only by a wider wildcard, that side stops resolving. */
function withoutWidening(coverage: Coverage): Coverage {
  if (!hasDifferentPorts(coverage)) return coverage;
  const { domain, itself, below } = coverage;
  const ifListed = (entries: AllowEntry[], name: string): AllowEntry[] =>
    entries.some(({ to }) => canonicalName(to) === name) ? entries : [];
  return { domain, itself: ifListed(itself, domain), below: ifListed(below, `*.${domain}`) };
}

function hasDifferentPorts({ itself, below }: Coverage): boolean {
  return itself.length > 0 && below.length > 0 && portsOf(itself)?.join() !== portsOf(below)?.join();
}

function portsOf(entries: AllowEntry[]): number[] | undefined {
  if (entries.some(({ ports }) => !ports)) return undefined;
  return [...new Set(entries.flatMap(({ ports = [] }) => ports))].sort((a, b) => a - b);
}

function commonPorts(sides: (number[] | undefined)[]): number[] | undefined {
  const [first, ...others] = sides.filter((ports) => ports !== undefined);
  return first?.filter((port) => others.every((ports) => ports.includes(port)));
}
