import type { Obstacle } from "../../../api/blocker.ts";
import { isDeleting, isReady } from "../../../api/meta.ts";
import { subnetIndex } from "../../../api/tenancy.ts";
import type { Cluster, Site } from "../../../api/v1alpha1/cluster.ts";
import { normal } from "../../../kube/runtime/events.ts";
import { isObstacle } from "../../blocker.ts";
import { chooseBid } from "./bids.ts";
import { decideRented } from "./decide-rented.ts";
import { countsTowardMax, isOver, numberOf } from "./health.ts";
import type { SeenClaim } from "./observe.ts";
import { type ClaimAction, type ClaimDecision, end, notReady, RETRY_MS } from "./report.ts";

export function decideClaim(seen: SeenClaim): ClaimDecision {
  const { claim, cluster, choice } = seen;
  const { status = {} } = claim;
  if (isDeleting(claim)) return decideRelease(seen);
  // Its Cluster deletes it, after noting the failure.
  if (isOver(claim)) return { status, actions: cluster ? [] : [{ do: "deleteSelf" }] };
  if (!cluster && status.choice) return end(seen, "ClusterGone", `Cluster "${claim.spec.cluster}" is gone`);
  const site = cluster?.status?.site;
  if (!cluster || !site)
    return {
      status: notReady(seen, "Pending", {
        reason: "NoCluster",
        message: `waiting for Cluster "${claim.spec.cluster}"`,
      }),
    };
  if (seen.restored || isDeleting(cluster)) return { status };
  if (status.choice) {
    const decision = decideRented(seen, cluster, site, status.choice);
    const cost = (isObstacle(seen.provider) ? undefined : seen.provider?.rental?.status?.cost) ?? status.cost;
    return { ...decision, status: { ...decision.status, cost } };
  }

  if (!claim.spec.adoptJoinedNode)
    return status.phase === "Bidding" ? decideBid(seen, cluster, site) : decideAdmission(seen, cluster);
  if (isObstacle(seen.entry)) return { status: notReady(seen, "Adopting", seen.entry), recheckMs: RETRY_MS };
  if (!choice) return end(seen, "NoRole", "the vault has no role for it");
  return { status: notReady(seen, "Adopting", { reason: "Adopting", message: "waiting for its receipt" }, { choice }) };
}

/** Claims pass this one at a time, so `max` holds whoever made them. */
function decideAdmission(seen: SeenClaim, cluster: Cluster): ClaimDecision {
  const index = subnetIndex(numberOf(seen.claim));
  const admitted = seen.siblings.filter(
    ({ spec, status }) => spec.adoptJoinedNode || (status?.phase ?? "Pending") !== "Pending",
  );
  if (index === 0 || admitted.some((other) => subnetIndex(numberOf(other)) === index))
    return end(seen, "SubnetTaken", "its number gives a pod subnet that is taken; pick another");
  const { max } = cluster.spec.workers;
  const wait = (reason: string, message: string): ClaimDecision => ({
    status: notReady(seen, "Pending", { reason, message }),
  });
  if (!isReady(cluster)) return wait("NoCluster", `waiting for Cluster "${cluster.metadata.name}"`);
  if (admitted.filter(countsTowardMax).length >= max)
    return wait("AtMax", `waiting for room under spec.workers.max, which is ${max}`);
  return { status: notReady(seen, "Bidding", { reason: "Bidding", message: "collecting bids" }) };
}

function decideBid(seen: SeenClaim, cluster: Cluster, { vault }: Site): ClaimDecision {
  const bid = chooseBid(cluster, seen.claim, seen.stocks ?? [], seen.others, seen.now);
  if (isObstacle(bid)) return { status: notReady(seen, "Bidding", bid), recheckMs: RETRY_MS };
  const message = `renting ${bid.offer ? `Offer "${bid.offer}" at ${bid.pricePerHour} an hour ` : ""}from "${bid.provider}"`;
  const choice = { clusterUID: cluster.metadata.uid, vault, ...bid };
  return {
    status: notReady(seen, "Provisioning", { reason: "Renting", message }, { choice }),
    event: normal("Renting", message),
  };
}

/** The rental, then the vault entry, then the Node. */
function decideRelease(seen: SeenClaim): ClaimDecision {
  const { claim, cluster, choice, provider, entry, tenant } = seen;
  const phase = claim.status?.phase ?? "Pending";
  const wait = (obstacle: Obstacle, ...actions: ClaimAction[]): ClaimDecision => ({
    status: notReady(seen, phase, obstacle, { choice }),
    actions,
    recheckMs: actions.length > 0 ? 0 : RETRY_MS,
  });
  const releasing = (message: string): Obstacle => ({ reason: "Releasing", message });
  if (isObstacle(provider)) return wait(provider);
  const rental = provider?.rental;
  if (choice && rental) {
    const waiting = releasing(`waiting for provider "${choice.provider}" to end its rental`);
    return isDeleting(rental) ? wait(waiting) : wait(waiting, { do: "release", choice, rental });
  }
  if (isObstacle(entry)) return wait(entry);
  const released = notReady(seen, "Released", releasing("its machine is released"), { choice });
  const actions: ClaimAction[] = choice && entry ? [{ do: "removeEntry", choice }] : [];
  if (!choice || !cluster || isDeleting(cluster) || !tenant) return { status: released, actions, release: true };
  if (isObstacle(tenant)) return wait(tenant);
  // The Node is looked for again once nothing can register it.
  if ([tenant.token, tenant.binding].some((object) => object && !isDeleting(object)))
    return { status: released, actions: [{ do: "revoke", admission: tenant }], recheckMs: 0 };
  return {
    status: released,
    actions: [...actions, ...(tenant.node ? [{ do: "deleteNode", node: tenant.node } as const] : [])],
    release: true,
  };
}
