// What a claim's status means, where the Cluster's controller and its own must agree.
import { conditionOf, isDeleting } from "../../../api/meta.ts";
import { nodeNumber } from "../../../api/tenancy.ts";
import type { NodeClaim } from "../../../api/v1alpha1/node-claim.ts";

export const PROVIDER_UNREACHABLE = "ProviderUnreachable";

export function numberOf({ metadata, spec }: NodeClaim): number {
  return nodeNumber(spec.cluster, metadata.name) ?? 0;
}

export function isOver({ status }: NodeClaim): boolean {
  return status?.phase === "Failed" || status?.phase === "Lost" || status?.phase === "Released";
}

export function isLive(claim: NodeClaim): boolean {
  return !isDeleting(claim) && !isOver(claim);
}

/** Every claim counts, except one that can never join and only waits for its provider to answer again. */
export function countsTowardMax(claim: NodeClaim): boolean {
  return (
    isLive(claim) ||
    claim.status?.machine !== undefined ||
    conditionOf(claim.status, "Ready")?.reason !== PROVIDER_UNREACHABLE
  );
}
