import type { Blocker } from "../../../api/blocker.ts";
import { isDeleting, isReady } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import { subnetIndex } from "../../../api/tenancy.ts";
import type { Cluster, Site } from "../../../api/v1alpha1/cluster.ts";
import { normal } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import { chooseBid } from "./bids.ts";
import { decideRented } from "./decide-rented.ts";
import { countsTowardMax, isOver, numberOf } from "./health.ts";
import type { ObservedClaim } from "./observe.ts";
import { type ClaimAction, type ClaimDecision, end, notReady, RETRY_MS } from "./report.ts";

export function decideClaim(observed: ObservedClaim): ClaimDecision {
  const { claim, cluster, choice } = observed;
  const { status = {} } = claim;
  if (isDeleting(claim)) return decideRelease(observed);
  // The Cluster deletes a finished claim, after recording the failure.
  if (isOver(claim)) return { status, actions: cluster ? [] : [{ do: "deleteSelf" }] };
  if (!cluster && status.choice) return end(observed, "ClusterGone", `Cluster "${claim.spec.cluster}" is gone`);
  const site = cluster?.status?.site;
  if (!cluster || !site)
    return {
      status: notReady(observed, "Pending", {
        reason: "NoCluster",
        message: `waiting for Cluster "${claim.spec.cluster}"`,
      }),
    };
  if (observed.restored || isDeleting(cluster)) return { status };
  if (status.choice) {
    const decision = decideRented(observed, cluster, site, status.choice);
    const cost = (isBlocker(observed.provider) ? undefined : observed.provider?.rental?.status?.cost) ?? status.cost;
    return { ...decision, status: { ...decision.status, cost } };
  }

  if (!claim.spec.adoptJoinedNode)
    return status.phase === "Bidding" ? decideBid(observed, cluster, site) : decideAdmission(observed, cluster);
  if (isBlocker(observed.entry)) return { status: notReady(observed, "Adopting", observed.entry), recheckMs: RETRY_MS };
  if (!choice) return end(observed, "NoRole", "the vault has no role for it");
  return {
    status: notReady(observed, "Adopting", { reason: "Adopting", message: "waiting for its receipt" }, { choice }),
  };
}

/** Claims are admitted one at a time, so `max` holds no matter who created them. */
function decideAdmission(observed: ObservedClaim, cluster: Cluster): ClaimDecision {
  const index = subnetIndex(numberOf(observed.claim));
  const admitted = observed.siblings.filter(
    ({ spec, status }) => spec.adoptJoinedNode || (status?.phase ?? "Pending") !== "Pending",
  );
  if (index === 0 || admitted.some((other) => subnetIndex(numberOf(other)) === index))
    return end(observed, "SubnetTaken", "its number gives a pod subnet that is taken; pick another");
  const { max } = cluster.spec.workers;
  const wait = (reason: Reason, message: string): ClaimDecision => ({
    status: notReady(observed, "Pending", { reason, message }),
  });
  if (!isReady(cluster)) return wait("NoCluster", `waiting for Cluster "${cluster.metadata.name}"`);
  if (admitted.filter(countsTowardMax).length >= max)
    return wait("AtMax", `waiting for room under spec.workers.max, which is ${max}`);
  return { status: notReady(observed, "Bidding", { reason: "Bidding", message: "collecting bids" }) };
}

function decideBid(observed: ObservedClaim, cluster: Cluster, { vault }: Site): ClaimDecision {
  const bid = chooseBid(cluster, observed.claim, observed.stocks ?? [], observed.others, observed.now);
  if (isBlocker(bid)) return { status: notReady(observed, "Bidding", bid), recheckMs: RETRY_MS };
  const message = `renting ${bid.offer ? `Offer "${bid.offer}" at ${bid.pricePerHour} an hour ` : ""}from "${bid.provider}"`;
  const choice = { clusterUID: cluster.metadata.uid, vault, ...bid };
  return {
    status: notReady(observed, "Provisioning", { reason: "Renting", message }, { choice }),
    event: normal("Renting", message),
  };
}

/** Removes the rental, then the vault entry, then the Node. */
function decideRelease(observed: ObservedClaim): ClaimDecision {
  const { claim, cluster, choice, provider, entry, tenant } = observed;
  const phase = claim.status?.phase ?? "Pending";
  const wait = (blocker: Blocker, ...actions: ClaimAction[]): ClaimDecision => ({
    status: notReady(observed, phase, blocker, { choice }),
    actions,
    recheckMs: actions.length > 0 ? 0 : RETRY_MS,
  });
  const releasing = (message: string): Blocker => ({ reason: "Releasing", message });
  if (isBlocker(provider)) return wait(provider);
  const rental = provider?.rental;
  if (choice && rental) {
    const waiting = releasing(`waiting for provider "${choice.provider}" to end its rental`);
    return isDeleting(rental) ? wait(waiting) : wait(waiting, { do: "release", choice, rental });
  }
  if (isBlocker(entry)) return wait(entry);
  const released = notReady(observed, "Released", releasing("its machine is released"), { choice });
  const actions: ClaimAction[] = choice && entry ? [{ do: "removeEntry", choice }] : [];
  if (!choice || !cluster || isDeleting(cluster) || !tenant) return { status: released, actions, release: true };
  if (isBlocker(tenant)) return wait(tenant);
  // Revoke first and look for the Node afterwards, when the worker can no longer register one.
  if ([tenant.token, tenant.binding].some((object) => object && !isDeleting(object)))
    return { status: released, actions: [{ do: "revoke", admission: tenant }], recheckMs: 0 };
  return {
    status: released,
    actions: [...actions, ...(tenant.node ? [{ do: "deleteNode", node: tenant.node } as const] : [])],
    release: true,
  };
}
