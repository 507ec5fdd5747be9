// The scheduling rules that depend on where other pods are: pod affinity, and topology spread.
import type { PodTerm, SpreadRule } from "../tenant/kinds.ts";
import { type Bin, isSelectedBy, type Load, matchesTerm } from "./fit.ts";

export function hasAffinity(load: Load): boolean {
  return affinityOf(load).length > 0;
}

export function hasTopologyRules(load: Load): boolean {
  return affinityOf(load).length + spreadOf(load).length > 0;
}

const affinityOf = ({ spec }: Load): PodTerm[] =>
  spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
const spreadOf = ({ spec }: Load): SpreadRule[] =>
  (spec.topologySpreadConstraints ?? []).filter(({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule");

/** Returns a function that says why a pod may not go on a bin, given all of the cluster's. */
export function topologyCheck(load: Load, bins: Bin[]): (bin: Bin) => string | undefined {
  const checks = [
    ...affinityOf(load).map((term) => affinityCheck(load, term, bins)),
    ...spreadOf(load).map((rule) => spreadCheck(load, rule, bins)),
  ];
  return (bin) => checks.map((check) => check(bin)).find(Boolean);
}

/** How many of the term's pods each of its domains has. */
function countByDomain(load: Load, term: PodTerm, bins: Bin[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { labels, loads } of bins) {
    const domain = labels[term.topologyKey];
    const matching = loads.filter((other) => matchesTerm(load, term, other)).length;
    if (domain !== undefined) counts.set(domain, (counts.get(domain) ?? 0) + matching);
  }
  return counts;
}

function affinityCheck(load: Load, term: PodTerm, bins: Bin[]): (bin: Bin) => string | undefined {
  const counts = countByDomain(load, term, bins);
  // The first of a group of pods that want each other may go anywhere.
  const isFirst = ![...counts.values()].some(Boolean) && matchesTerm(load, term, load);
  return ({ labels }) => {
    const domain = labels[term.topologyKey];
    if (domain === undefined) return `workers have no label ${term.topologyKey}`;
    return isFirst || counts.get(domain) ? undefined : "it must run beside another pod";
  };
}

function spreadCheck(load: Load, rule: SpreadRule, bins: Bin[]): (bin: Bin) => string | undefined {
  const { topologyKey, maxSkew, minDomains = 1, nodeAffinityPolicy } = rule;
  const eligible = nodeAffinityPolicy === "Ignore" ? bins : bins.filter((bin) => isSelectedBy(load.spec, bin));
  const counts = countByDomain(load, rule, eligible);
  const fewest = counts.size < minDomains ? 0 : Math.min(...counts.values());
  const itself = matchesTerm(load, rule, load) ? 1 : 0;
  return ({ labels }) => {
    const domain = labels[topologyKey];
    if (domain === undefined) return `workers have no label ${topologyKey}`;
    return (counts.get(domain) ?? 0) + itself - fewest > maxSkew ? `it must be spread by ${topologyKey}` : undefined;
  };
}
