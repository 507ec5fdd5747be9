import type { Blocker } from "../../../api/blocker.ts";
import { isRestored } from "../../../api/health.ts";
import { Rentals, type Secret } from "../../../api/kinds.ts";
import { beside, isDeleting, isReady, keyFor } from "../../../api/meta.ts";
import { rentalName } from "../../../api/tenancy.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { Choice, NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import { monotonicNow, UnchangedTimer } from "../../../kube/runtime/deadline.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { checkReceipt, type RentedMachine } from "../../../protocol/receipt.ts";
import { blockerOf, isBlocker } from "../../blocker.ts";
import { authorityName } from "../cluster/plane/names.ts";
import { type Tenancy, vaultOf } from "../cluster/tenancy.ts";
import { type Admission, readAdmission } from "../cluster/tenant/join.ts";
import { type Node, Nodes } from "../cluster/tenant/kinds.ts";
import type { Vault, VaultEntry } from "../cluster/vault/vault.ts";
import { collectStock, type Stock } from "./bids.ts";
import { isLive, isOver, PROVIDER_UNREACHABLE } from "./health.ts";
import { isRemote } from "./rental.ts";

export interface ObservedInTenant extends Admission {
  node?: Node;
  /** The cluster has several workers, and most of them are not Ready. */
  massFailure: boolean;
}

export interface ObservedAtProvider {
  rental?: Rental;
  /** What the Rental's receipt says. Observed only until the claim has recorded it. */
  machine?: RentedMachine | Blocker;
}

/** Where an object is absent, a live read has confirmed that. A Blocker stands for a read that failed. */
export interface ObservedClaim {
  claim: NodeClaim;
  /** The Cluster that the claim was made for, and never a later one of the same name. */
  cluster?: Cluster;
  authority?: Secret;
  siblings: NodeClaim[];
  /** The Cluster's host was restored from a backup, and has not been settled. */
  restored: boolean;
  stocks?: Stock[];
  /** The cluster's other claims that have chosen, and all claims that are being provisioned. Observed with `stocks`. */
  others: NodeClaim[];
  /** The choice in the claim's status, or else the one in its vault entry. */
  choice?: Choice;
  entry?: VaultEntry | Blocker;
  provider?: ObservedAtProvider | Blocker;
  /** For how long the provider has been out of reach. */
  unreachableMs: number;
  tenant?: ObservedInTenant | Blocker;
  now: MonotonicTime;
  wallMs: number;
}

export function vaultOfClaim(
  tenancy: Tenancy,
  { metadata, spec, workspace }: NodeClaim,
  { vault, clusterUID: uid }: Choice,
): Vault {
  return tenancy.vaults(vault, { workspace, namespace: metadata.namespace ?? "", name: spec.cluster, uid });
}

export function createClaimObserver(tenancy: Tenancy): (claim: NodeClaim) => Promise<ObservedClaim> {
  const { api, claims, clock, clusters, sellers, tenants } = tenancy;
  const chosen = claims.index(({ status }) => [
    status?.choice?.clusterUID,
    status?.phase === "Provisioning" ? status.phase : undefined,
  ]);
  const outages = new UnchangedTimer(clock);
  claims.onChange(({ metadata }, _previous, gone) => gone && outages.forget(metadata.uid));

  async function clusterOf(claim: NodeClaim): Promise<Cluster | undefined> {
    const key = beside(claim, claim.spec.cluster);
    const own = (cluster: Cluster | undefined): Cluster | undefined =>
      cluster?.metadata.uid === (claim.status?.choice?.clusterUID ?? cluster?.metadata.uid) ? cluster : undefined;
    return own(clusters.get(key)) ?? own(await api.get(clusters.kind, key));
  }

  async function atProvider(claim: NodeClaim, choice: Choice): Promise<ObservedAtProvider> {
    const { metadata, status } = claim;
    // A Provider goes before its claims only by force, which is how an administrator says that it is gone for good.
    if (
      isRemote(choice) &&
      metadata.deletionTimestamp &&
      !(await getConfirmed(api, tenancy.providers, keyFor(choice.provider)))
    )
      return {};
    const seller = await sellers.open(choice.provider, claim);
    const { workspace, namespace } = seller;
    const name = rentalName(choice.clusterUID, metadata.name);
    const rental = await seller.api.get(Rentals, { workspace, namespace, name });
    const receipt = status?.machine || metadata.deletionTimestamp ? undefined : rental?.status?.receipt;
    return { rental, machine: rental && receipt && checkReceipt(receipt, rental, await seller.publicKey()) };
  }

  async function inTenant(
    { metadata: { name } }: NodeClaim,
    cluster: Cluster,
    all: NodeClaim[],
  ): Promise<ObservedInTenant | Blocker> {
    const tenant = await tenants.of(cluster);
    if (isBlocker(tenant)) throw new Error(tenant.message);
    const { api: theirs } = tenant.link;
    const [node, admission] = await Promise.all([
      theirs.get(Nodes, keyFor(name)),
      readAdmission(theirs, cluster.metadata.name, name),
    ]);
    const running = all.filter((claim) => isLive(claim) && claim.status?.phase === "Running");
    const failing = running.filter(
      ({ metadata }) => !isReady(metadata.name === name ? node : tenant.nodes.get(keyFor(metadata.name))),
    );
    return { node, ...admission, massFailure: running.length > 1 && failing.length > running.length / 2 };
  }

  return async (claim) => {
    const { metadata, spec, status } = claim;
    const cluster = await clusterOf(claim);
    const all = tenancy.claimsOf(beside(claim, spec.cluster));
    const site = cluster?.status?.site;
    const base = {
      claim,
      cluster,
      others: [],
      unreachableMs: 0,
      siblings: all.filter((other) => other.metadata.uid !== metadata.uid),
      restored: isRestored(site && tenancy.hosts.get(keyFor(site.hostName))),
    };
    const times = (): Pick<ObservedClaim, "now" | "wallMs"> => ({ now: monotonicNow(clock), wallMs: clock.now() });
    if (isOver(claim) && !isDeleting(claim)) return { ...base, ...times() };
    if (!status?.choice && !spec.adoptJoinedNode) {
      if (!cluster || !isLive(claim) || status?.phase !== "Bidding") return { ...base, ...times() };
      const stocks = await collectStock(tenancy, cluster);
      const rivals = new Set([...chosen(cluster.metadata.uid), ...chosen("Provisioning")]);
      return {
        ...base,
        stocks,
        others: [...rivals].filter((other) => other.metadata.uid !== metadata.uid),
        ...times(),
      };
    }

    const vault = status?.choice ? vaultOfClaim(tenancy, claim, status.choice) : cluster && vaultOf(tenancy, cluster);
    const entry = await vault?.read(metadata.name).catch(blockerOf("VaultUnreachable", "the vault"));
    const choice = status?.choice ?? (isBlocker(entry) ? undefined : entry?.role.choice);
    const [provider, tenant, authority] = await Promise.all([
      choice && atProvider(claim, choice).catch(blockerOf(PROVIDER_UNREACHABLE, `provider "${choice.provider}"`)),
      cluster && inTenant(claim, cluster, all).catch(blockerOf("TenantUnreachable", "its cluster's API server")),
      cluster && getConfirmed(api, tenancy.secrets, beside(cluster, authorityName(cluster))),
    ]);
    const outageMs = outages.unchangedMs(metadata.uid, `${isBlocker(provider)}`);
    return {
      ...base,
      choice,
      entry,
      provider,
      tenant,
      authority,
      unreachableMs: isBlocker(provider) ? outageMs : 0,
      ...times(),
    };
  };
}
