import { NodeClaims, Rentals } from "../../../api/kinds.ts";
import { beside, conditionOf, isDeleting, type Key, keyOf } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import { rentalName } from "../../../api/tenancy.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import { ApiError } from "../../../kube/client/api.ts";
import { startController } from "../../../kube/runtime/controller.ts";
import { recordEvent } from "../../../kube/runtime/events.ts";
import { writeStatus } from "../../../kube/runtime/status.ts";
import { isBlocker } from "../../blocker.ts";
import type { Tenancy } from "../cluster/tenancy.ts";
import { grantBinding, grantToken, newToken, revoke } from "../cluster/tenant/join.ts";
import { Nodes } from "../cluster/tenant/kinds.ts";
import type { TenantLink } from "../cluster/tenant/link.ts";
import { decideClaim } from "./decide.ts";
import { createClaimObserver, vaultOfClaim } from "./observe.ts";
import { buyerID, draftRental, type Order } from "./rental.ts";
import { type ClaimAction, end } from "./report.ts";

/** The provider's answers that asking again will not change. */
const REFUSALS = [400, 401, 403, 422];

export function startClaimController(tenancy: Tenancy): void {
  const { api, claims, clock, clusters, sellers, tenants } = tenancy;

  async function linkOf(claim: NodeClaim): Promise<TenantLink> {
    const cluster = clusters.get(beside(claim, claim.spec.cluster));
    const tenant = cluster && (await tenants.of(cluster));
    if (!tenant || isBlocker(tenant)) throw new Error("its cluster's API server can't be reached");
    return tenant.link;
  }

  async function rent(claim: NodeClaim, order: Order): Promise<void> {
    const { provider } = order.choice;
    const seller = await sellers.open(provider, claim);
    try {
      await seller.api.create(Rentals, draftRental(claim, order, seller, buyerID(tenancy)));
    } catch (error) {
      if (!(error instanceof ApiError && REFUSALS.includes(error.status))) throw error;
      const { status, event } = end(
        { claim },
        "RentalRefused",
        `provider "${provider}": ${error.message.replaceAll(order.token, "TOKEN")}`,
      );
      await writeStatus(tenancy, NodeClaims, claim, status);
      if (event) recordEvent(tenancy, claim, event);
    }
  }

  async function act(action: ClaimAction, claim: NodeClaim): Promise<unknown> {
    const { name } = claim.metadata;
    const { cluster, cpus, memory, disk } = claim.spec;
    switch (action.do) {
      case "addEntry": {
        const role = { choice: action.choice, size: { cpus, memory, disk } };
        return vaultOfClaim(tenancy, claim, action.choice).add(name, {
          version: 1,
          role,
          token: newToken(cluster, name),
        });
      }
      case "grantToken":
        return grantToken(await linkOf(claim), claim, action.token, clock.now());
      case "grantBinding":
        return grantBinding(await linkOf(claim), claim);
      case "revoke":
        return revoke((await linkOf(claim)).api, action.admission);
      case "rent":
        return rent(claim, action.order);
      case "release":
        return (await sellers.open(action.choice.provider, claim)).api.delete(Rentals, action.rental);
      case "removeEntry":
        return vaultOfClaim(tenancy, claim, action.choice).remove(name);
      case "deleteNode": {
        const link = await linkOf(claim);
        await link.api.delete(Nodes, action.node);
        // Kubernetes would take a minute to delete them, and a StatefulSet replaces no pod that still exists.
        for (const pod of await link.podsOn(name)) await link.forceDelete(pod);
        return;
      }
      case "deleteSelf":
        return api.delete(NodeClaims, claim);
    }
  }

  const controller = startController(tenancy, {
    cache: claims,
    finalizer: FINALIZERS.nodeClaim,
    paced: true,
    isSerialized: (claim) =>
      !isDeleting(claim) && !claim.spec.adoptJoinedNode && (claim.status?.phase ?? "Pending") === "Pending",
    observe: createClaimObserver(tenancy),
    decide: decideClaim,
    act,
  });
  const renting = claims.index(({ metadata, status }) => [
    status?.choice && rentalName(status.choice.clusterUID, metadata.name),
  ]);
  const enqueueAllOf = (cluster: Key): void => {
    for (const claim of tenancy.claimsOf(cluster)) controller.enqueue(keyOf(claim));
  };
  const gist = (cluster: Cluster | undefined): string =>
    JSON.stringify([
      cluster?.metadata.uid,
      cluster?.metadata.generation,
      ...["Ready", "Tunnel"].map((type) => conditionOf(cluster?.status, type)?.reason),
    ]);
  clusters.onChange(
    (cluster, previous, gone) => (gone || gist(cluster) !== gist(previous)) && enqueueAllOf(keyOf(cluster)),
  );
  claims.onChange((claim, previous, gone) => {
    // Whether a claim fits under `max`, and whether there is a mass failure, depend on the cluster's other claims.
    const progressOf = (each: NodeClaim | undefined): string =>
      `${each?.status?.phase} ${each && isDeleting(each) && conditionOf(each.status, "Ready")?.reason}`;
    if (gone || progressOf(claim) !== progressOf(previous)) enqueueAllOf(beside(claim, claim.spec.cluster));
  });
  tenants.onChange((cluster, change, node) => {
    if (change === "health") enqueueAllOf(cluster);
    else if (node) controller.enqueue({ ...cluster, name: node });
  });
  sellers.onChange(({ metadata }) => {
    for (const claim of renting(metadata.name)) controller.enqueue(keyOf(claim));
  });
}
