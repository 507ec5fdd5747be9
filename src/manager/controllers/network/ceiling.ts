// The most that an administrator lets a namespace's VMs, or a Network's, reach.

import {
  type AllowEntry,
  entryPermits,
  formatAllowEntry,
  isPrivateRange,
  parseAllowEntry,
} from "../../../api/allow-list.ts";
import type { EgressPolicy } from "../../../api/live-settings.ts";
import type { KubeObject } from "../../../api/meta.ts";
import { keyFor } from "../../../api/meta.ts";
import { ANNOTATIONS } from "../../../api/names.ts";
import type { Egress } from "../../../api/v1alpha1/guest.ts";
import type { ManagerContext } from "../../context.ts";

const STRICTEST_FIRST: Egress[] = ["none", "internet", "all"];

export interface Ceiling {
  /** Who sets it, for messages. */
  subject: string;
  egress: Egress;
  /** What an allow-list may name beyond that. */
  allow: AllowEntry[];
}

export function strictestEgress(limit: Egress, other: Egress | undefined): Egress {
  return STRICTEST_FIRST.find((each) => each === limit || each === other) ?? limit;
}

/** A value that can't be read closes, and never opens. In a kcp workspace the namespaces are the tenant's own, so they set none. */
export function ceilingOf({ namespaces }: ManagerContext, { workspace, metadata }: KubeObject): Ceiling {
  const annotations = workspace ? undefined : namespaces.get(keyFor(metadata.namespace ?? ""))?.metadata.annotations;
  const stated = annotations?.[ANNOTATIONS.maxEgress] ?? "all";
  return {
    subject: `namespace ${metadata.namespace}`,
    egress: STRICTEST_FIRST.find((each) => each === stated) ?? "none",
    allow: annotations?.[ANNOTATIONS.maxAllow]?.split(/[\s,]+/).flatMap((text) => parseAllowEntry(text) ?? []) ?? [],
  };
}

/** The part of a policy that is within a ceiling, and what was cut, if anything. */
export function withinCeiling(policy: EgressPolicy, ceiling: Ceiling): EgressPolicy & { cut?: string } {
  const permits = (entry: AllowEntry): boolean =>
    ceiling.egress === "all" ||
    (ceiling.egress === "internet" && !isPrivateRange(entry)) ||
    ceiling.allow.some((wide) => entryPermits(wide, entry));
  const egress = strictestEgress(ceiling.egress, policy.egress);
  const allow = policy.allow?.filter(permits);
  const refused = [
    ...(egress === policy.egress ? [] : [`egress ${policy.egress}`]),
    ...(policy.allow ?? []).filter((entry) => !permits(entry)).flatMap(formatAllowEntry),
  ];
  const listed = refused.slice(0, 5).join(", ") + (refused.length > 5 ? " and more" : "");
  return {
    egress,
    allow: allow?.length ? allow : undefined,
    cut: listed ? `${ceiling.subject} does not permit ${listed}` : undefined,
  };
}
