// What a Cluster remembers of launches that failed.
import type { Cluster, ClusterStatus } from "../../../../api/v1alpha1/cluster.ts";
import type { MonotonicTime } from "../../../../api/v1alpha1/fields.ts";
import type { NodeClaim } from "../../../../api/v1alpha1/node-claim.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { backoffMs } from "../../../../system/clock.ts";
import { numberOf } from "../../node-claim/health.ts";

const BACKOFF_MS = { first: 5000, most: 120_000 };
/** Many times the longest backoff, or a cheap provider that always fails would be the only one ever tried. */
const PASSED_OVER_MS = 900_000;

type Memory = Pick<ClusterStatus, "failures" | "passedOver">;

export function backoffLeftMs(failures: ClusterStatus["failures"], now: MonotonicTime): number {
  const sinceMs = failures && elapsedMs(failures.at, now);
  return failures && sinceMs !== undefined ? backoffMs(failures.count, BACKOFF_MS.first, BACKOFF_MS.most) - sinceMs : 0;
}

/** For how much longer a provider is passed over. */
export function passedOverMs({ passedOver }: Memory, provider: string, now: MonotonicTime): number {
  const since = passedOver && Object.hasOwn(passedOver, provider) ? passedOver[provider] : undefined;
  return Math.max(0, PASSED_OVER_MS - ((since && elapsedMs(since, now)) ?? PASSED_OVER_MS));
}

/**
 * Returns the failures to record, which are written before the Failed claims are deleted. Claims that fail together
 * count once.
 */
export function noteFailures({ status = {} }: Cluster, claims: NodeClaim[], now: MonotonicTime): Memory {
  const { failures, passedOver } = status;
  const launched = claims.filter(({ spec }) => !spec.adoptJoinedNode);
  const isNew = (claim: NodeClaim): boolean => numberOf(claim) > (failures?.lastNode ?? 0);
  const failed = launched.filter(({ status, metadata }) => status?.phase === "Failed" && !metadata.deletionTimestamp);
  const providers = failed.flatMap((claim) => {
    const provider = claim.status?.choice?.provider;
    return provider && (isNew(claim) || passedOverMs(status, provider, now) === 0) ? provider : [];
  });
  const memory = {
    passedOver:
      providers.length > 0
        ? { ...passedOver, ...Object.fromEntries(providers.map((name) => [name, now])) }
        : passedOver,
  };
  const [latest] = failed.filter(isNew);
  if (!latest)
    return {
      ...memory,
      failures: launched.some((claim) => isNew(claim) && claim.status?.phase === "Running") ? undefined : failures,
    };
  const lastNode = Math.max(status.lastNode ?? 0, ...claims.map(numberOf));
  const message = `${latest.metadata.name} failed: ${latest.status?.message}`;
  return { ...memory, failures: { count: (failures?.count ?? 0) + 1, lastNode, at: now, message } };
}
