import type { Blocker } from "../../../api/blocker.ts";
import { NodeClaims, Volumes } from "../../../api/kinds.ts";
import { beside, isDeleting, keyFor, keyOf } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { nodeNumber } from "../../../api/tenancy.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import { MOST_VOLUMES, type MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { monotonicNow } from "../../../kube/runtime/deadline.ts";
import { blockerOf, isBlocker } from "../../blocker.ts";
import { isRemote } from "../node-claim/rental.ts";
import { createPlaneObserver, type ObservedPlane } from "./plane/observe.ts";
import { decideScale, type ObservedWorkers } from "./scale/decide.ts";
import type { Reach, Size } from "./scale/fit.ts";
import { attachingHost } from "./storage/attachments.ts";
import { hostOfVolume, isVolumeOf, machineOfClaim, volumesOf } from "./storage/observe.ts";
import { type Tenancy, vaultOf } from "./tenancy.ts";
import { hasFinished, Nodes, PersistentVolumes } from "./tenant/kinds.ts";
import type { Tenant } from "./tenant/sessions.ts";

/** Each unknown Node costs two reads in every reconcile. */
const MOST_STRANGERS = 20;

/** The Nodes that are named like workers and have no claim. */
export interface Unclaimed {
  /** Those with a role in the vault. */
  orphans: { name: string; size: Size }[];
  strangers: string[];
}

export interface ObservedCluster extends ObservedPlane {
  /** Read live during deletion, and before any is created. */
  claims: NodeClaim[];
  now: MonotonicTime;
  /** Why the tenant's API server can't be used. */
  down?: Blocker;
  /** What its API server reports during an upgrade, if that is ready. */
  servedVersion?: string;
  /** How many revocations of kubeconfigs its API server is known to enforce. */
  revocations?: number;
  /** Those for its claims. Read only once the Cluster is being deleted. */
  volumes?: Volume[];
  /** The names of its PersistentVolumes with the policy Retain, read then too if its API server is up. */
  retained?: string[];
  unclaimed?: Unclaimed | Blocker;
  workers?: ObservedWorkers | Blocker;
  /** The nodes that have a vault entry. Read only once the Cluster is being deleted and has no claims. */
  entries?: string[] | Blocker;
}

export function createClusterObserver(tenancy: Tenancy): (cluster: Cluster) => Promise<ObservedCluster> {
  const { api, clock, tenants } = tenancy;
  const observePlane = createPlaneObserver(tenancy, tenancy.pki.seconds);
  const isOwn = ({ metadata }: Cluster, { spec, status }: NodeClaim): boolean =>
    spec.cluster === metadata.name && (status?.choice?.clusterUID ?? metadata.uid) === metadata.uid;
  const liveClaims = async (cluster: Cluster): Promise<NodeClaim[]> =>
    (await api.list(NodeClaims, { workspace: cluster.workspace, namespace: cluster.metadata.namespace })).items.filter(
      (claim) => isOwn(cluster, claim),
    );

  async function findUnclaimed(cluster: Cluster, { nodes, link }: Tenant): Promise<Unclaimed> {
    const found: Unclaimed = { orphans: [], strangers: [] };
    for (const name of nodes
      .list()
      .map(({ metadata }) => metadata.name)
      .sort((a, b) => (nodeNumber(cluster.metadata.name, a) ?? 0) - (nodeNumber(cluster.metadata.name, b) ?? 0))) {
      if (!nodeNumber(cluster.metadata.name, name) || tenancy.claims.get(beside(cluster, name))) continue;
      if (found.strangers.length >= MOST_STRANGERS) break;
      if (await api.get(NodeClaims, beside(cluster, name))) continue;
      // A released claim removes its vault entry, then its Node, and then itself. The claim is gone, so the next two
      // reads can't catch a release half done.
      const role = (await vaultOf(tenancy, cluster).read(name))?.role;
      if (role) found.orphans.push({ name, size: role.size });
      else if (cluster.status?.strangers?.includes(name) || (await link.api.get(Nodes, keyFor(name))))
        found.strangers.push(name);
    }
    return found;
  }

  async function retainedIn(cluster: Cluster): Promise<string[]> {
    const tenant = await tenants.of(cluster);
    const all = isBlocker(tenant) ? [] : (await tenant.link.api.list(PersistentVolumes)).items;
    return all
      .filter(({ spec }) => spec.persistentVolumeReclaimPolicy === "Retain")
      .map(({ metadata }) => metadata.name);
  }

  /** A worker that has no host yet is given the benefit of the doubt. */
  function reachOf(cluster: Cluster, claim: NodeClaim, { nodes }: Tenant): Reach | undefined {
    const vm = machineOfClaim(tenancy, cluster, claim);
    const hostName = vm && attachingHost({ vm, node: nodes.get(keyFor(claim.metadata.name)) });
    if (hostName) return (vm.spec.volumes?.length ?? 0) < MOST_VOLUMES ? { hostName } : undefined;
    const { choice } = claim.status ?? {};
    return claim.spec.volumes ?? (vm?.status?.run || (choice && isRemote(choice)) ? undefined : {});
  }

  async function observeWorkers(cluster: Cluster, claims: NodeClaim[], tenant: Tenant): Promise<ObservedWorkers> {
    const drains: ObservedWorkers["drains"] = {};
    for (const name of cluster.status?.draining ?? []) {
      if (!tenant.nodes.get(keyFor(name))?.spec?.unschedulable) continue;
      const pods = (await tenant.link.podsOn(name)).filter((pod) => !hasFinished(pod));
      const refusals = await Promise.all(pods.map((pod) => tenant.link.evict(pod, true)));
      const index = refusals.findIndex(Boolean);
      const { namespace, name: pod } = pods[index]?.metadata ?? {};
      drains[name] = { pods, refusal: pod && `${name} stays for pod ${namespace}/${pod}: ${refusals[index]}` };
    }
    const observed = {
      cluster,
      claims,
      drains,
      now: monotonicNow(clock),
      nodes: tenant.nodes.list(),
      pods: tenant.pods.list(),
      daemonSets: tenant.daemonSets.list(),
      volumes: tenant.volumes.list(),
      volumeClaims: tenant.volumeClaims.list(),
      classes: tenant.classes.list(),
      volumeHosts: Object.fromEntries(
        [...volumesOf(tenancy, cluster)].map(([name, volume]) => [name, hostOfVolume(volume)]),
      ),
      reaches: Object.fromEntries(claims.map((claim) => [claim.metadata.name, reachOf(cluster, claim, tenant)])),
    };
    // The cache may lack a claim that was just created, so list the claims live before creating more.
    return decideScale(observed).actions.some((action) => action.do === "createClaim")
      ? { ...observed, claims: await liveClaims(cluster) }
      : observed;
  }

  return async (cluster) => {
    if (isDeleting(cluster)) {
      const claims = await liveClaims(cluster);
      const unread = claims.length > 0 || !cluster.status?.lastNode;
      const entries = unread
        ? []
        : await vaultOf(tenancy, cluster).list().catch(blockerOf("VaultUnreachable", "its vault"));
      const { workspace, metadata } = cluster;
      const scope = { workspace, namespace: metadata.namespace, labels: { [LABELS.cluster]: metadata.uid } };
      const volumes = (await api.list(Volumes, scope)).items.filter((volume) => isVolumeOf(cluster, volume));
      const retained = volumes.length > 0 ? await retainedIn(cluster) : [];
      return { ...(await observePlane(cluster)), claims, entries, volumes, retained, now: monotonicNow(clock) };
    }
    const tenant = await tenants.of(cluster);
    const claims = tenancy.claimsOf(keyOf(cluster)).filter((claim) => isOwn(cluster, claim));
    const plane = { ...(await observePlane(cluster)), claims, now: monotonicNow(clock) };
    if (isBlocker(tenant)) return { ...plane, down: tenant };
    const isRestarting = cluster.status?.upgrade?.phase === "Restarting";
    const servedVersion = isRestarting ? await tenant.link.version().catch(() => undefined) : undefined;
    const observed = { ...plane, servedVersion, revocations: tenant.revocations() };
    const unclaimed = await findUnclaimed(cluster, tenant).catch(
      blockerOf("AdoptionFailed", "its Nodes can't be checked against its vault"),
    );
    if (isBlocker(unclaimed) || unclaimed.orphans.length > 0) return { ...observed, unclaimed };
    const workers = await observeWorkers(cluster, claims, tenant).catch(
      blockerOf("Unknown", "its workers can't be read"),
    );
    return { ...observed, unclaimed, workers };
  };
}
