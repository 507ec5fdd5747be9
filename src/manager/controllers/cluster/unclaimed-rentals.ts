// Releases what no claim accounts for: vault entries, rights to join, and Rentals at any provider.

import { isRestored } from "../../../api/health.ts";
import { Clusters, NodeClaims, Rentals } from "../../../api/kinds.ts";
import { beside, isDeleting, isReady, keyFor } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { LOCAL_PROVIDER, rentalName } from "../../../api/tenancy.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import { startPeriodic } from "../../../kube/runtime/periodic.ts";
import { messageOf } from "../../../system/errors.ts";
import { isBlocker } from "../../blocker.ts";
import { buyerID } from "../node-claim/rental.ts";
import { type Tenancy, vaultOf } from "./tenancy.ts";
import { listAdmissions, readAdmission, revoke } from "./tenant/join.ts";
import { Nodes } from "./tenant/kinds.ts";

const EVERY_MS = 20_000;

/** Deletes a node's Rental, and on a later call its vault entry. The entry goes last, since it names the provider. */
export async function releaseEntry(tenancy: Tenancy, cluster: Cluster, node: string): Promise<void> {
  const vault = vaultOf(tenancy, cluster);
  const provider = (await vault.read(node))?.role.choice.provider;
  const known =
    provider === LOCAL_PROVIDER || (provider && (await tenancy.api.get(tenancy.providers.kind, keyFor(provider))));
  if (provider && known) {
    const { api, workspace, namespace } = await tenancy.sellers.open(provider, cluster);
    const rental = await api.get(Rentals, { workspace, namespace, name: rentalName(cluster.metadata.uid, node) });
    if (rental) return isDeleting(rental) ? undefined : api.delete(Rentals, rental);
  }
  await vault.remove(node);
}

export function startUnclaimedRentalSweep(tenancy: Tenancy): void {
  const { api, claims, clusters, log, providers, sellers, tenants } = tenancy;

  const note = (error: unknown): void => log.warn({ cause: messageOf(error) }, "orphan sweep failed");

  /**
   * Revokes an orphan's rights to join. Also false if the tenant can't be reached. A worker that has a Node is no orphan,
   * since it will be adopted.
   */
  async function isOrphan(cluster: Cluster, node: string): Promise<boolean> {
    if (claims.get(beside(cluster, node))) return false;
    const tenant = await tenants.of(cluster);
    if (isBlocker(tenant)) return false;
    const hasNode = async (): Promise<unknown> => tenant.link.api.get(Nodes, keyFor(node));
    // Read the Node before the claim, since adoption creates a claim from a Node.
    if ((await hasNode()) || (await api.get(NodeClaims, beside(cluster, node)))) return false;
    // Revoke first, so that the worker can't join between this check and its release.
    await revoke(tenant.link.api, await readAdmission(tenant.link.api, cluster.metadata.name, node));
    return !(await hasNode());
  }

  async function pruneVault(cluster: Cluster): Promise<void> {
    for (const node of await vaultOf(tenancy, cluster).list()) {
      await isOrphan(cluster, node)
        .then((orphan) => (orphan ? releaseEntry(tenancy, cluster, node) : undefined))
        .catch(note);
    }
  }

  /** A paused manager's grant may land after the worker has joined, or after its claim and vault entry have gone. */
  async function pruneAdmissions(cluster: Cluster): Promise<void> {
    const tenant = await tenants.of(cluster);
    if (isBlocker(tenant)) return;
    const { api: theirs } = tenant.link;
    for (const [node, { token }] of await listAdmissions(theirs, cluster.metadata.name)) {
      const hasJoined = isReady(claims.get(beside(cluster, node)));
      await (hasJoined ? revoke(theirs, { token }) : isOrphan(cluster, node)).catch(note);
    }
  }

  async function isOrphanRental({ metadata: { labels }, spec }: Rental): Promise<boolean> {
    // A list of all workspaces would leave out a shard that the export does not name just now.
    const scope = { workspace: labels?.[LABELS.workspace] };
    const isBuyer = ({ metadata }: Cluster): boolean => metadata.uid === spec.clusterUID;
    const cluster = clusters.withUID(spec.clusterUID) ?? (await api.list(Clusters, scope)).items.find(isBuyer);
    return !cluster || isOrphan(cluster, spec.join.node);
  }

  async function sweepRentals(provider: string): Promise<void> {
    const { api: theirs, namespace } = await sellers.open(provider);
    const buyer = buyerID(tenancy);
    const rentals =
      provider === LOCAL_PROVIDER ? tenancy.rentals.list() : (await theirs.list(Rentals, { namespace })).items;
    for (const rental of rentals.filter(
      (each) => each.metadata.labels?.[LABELS.buyer] === buyer && !isDeleting(each),
    )) {
      await isOrphanRental(rental)
        .then((orphan) => (orphan ? theirs.delete(Rentals, rental) : undefined))
        .catch(note);
    }
  }

  startPeriodic(tenancy, { name: "orphan sweep", firstMs: 0, everyMs: EVERY_MS }, async () => {
    if (tenancy.hosts.list().some(isRestored)) return;
    const outcomes = await Promise.allSettled([
      ...clusters
        .list()
        .filter((cluster) => cluster.status?.lastNode && !isDeleting(cluster))
        .flatMap((cluster) => [pruneVault(cluster), pruneAdmissions(cluster)]),
      ...[LOCAL_PROVIDER, ...providers.list().map(({ metadata }) => metadata.name)].map(sweepRentals),
    ]);
    for (const outcome of outcomes) if (outcome.status === "rejected") note(outcome.reason);
  });
}
