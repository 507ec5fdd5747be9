// The Rental that a claim asks for.

import type { Secret } from "../../../api/kinds.ts";
import { type Key, keyFor } from "../../../api/meta.ts";
import { LABELS, SYSTEM_NAMESPACE } from "../../../api/names.ts";
import { AUTHORITY, INNER_PORTS, LOCAL_PROVIDER, podSubnet, rentalName } from "../../../api/tenancy.ts";
import type { Cluster, Site } from "../../../api/v1alpha1/cluster.ts";
import type { Choice, NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import type { Draft } from "../../../kube/client/api.ts";
import type { ManagerContext } from "../../context.ts";
import { versionOf } from "../cluster/plane/upgrade.ts";
import { numberOf } from "./health.ts";

/** Tells this installation's Rentals from those of any other that shares its credential. */
export function buyerID({ namespaces }: ManagerContext): string {
  return namespaces.get(keyFor(SYSTEM_NAMESPACE))?.metadata.uid ?? "unknown";
}

export function isRemote({ provider }: Choice): boolean {
  return provider !== LOCAL_PROVIDER;
}

/** A remote worker has the first address of its pod subnet. The address that its provider reports is not trusted. */
export function nodeAddress(claim: NodeClaim, choice: Choice, site: Site, vmAddress: string): string {
  return isRemote(choice) ? podSubnet(site.pods, true, numberOf(claim)).replace(/0\/24$/, "1") : vmAddress;
}

export interface Order {
  cluster: Cluster;
  site: Site;
  choice: Choice;
  authority: Secret;
  token: string;
}

/** The Rental has no owner reference, so that garbage collection never ends a machine that adoption could recover. */
export function draftRental(
  claim: NodeClaim,
  { cluster, site, choice, authority, token }: Order,
  { workspace, namespace }: Pick<Key, "workspace" | "namespace">,
  buyer: string,
): Draft<Rental> {
  const { clusterUID, offer, pricePerHour = 0 } = choice;
  const { cpus, memory, disk } = claim.spec;
  const node = claim.metadata.name;
  const remote = isRemote(choice);
  return {
    workspace: workspace || undefined,
    metadata: {
      name: rentalName(clusterUID, node),
      namespace,
      labels: {
        [LABELS.cluster]: clusterUID,
        [LABELS.buyer]: buyer,
        ...(claim.workspace && { [LABELS.workspace]: claim.workspace }),
      },
    },
    spec: {
      clusterUID,
      offer,
      pricePerHour,
      size: offer ? undefined : { cpus, memory, disk },
      volumes: claim.spec.volumes,
      join: {
        version: versionOf(cluster),
        node,
        token,
        ca: authority.data?.[AUTHORITY.cert],
        dns: site.dns,
        server: remote ? cluster.status?.endpoint : `https://${cluster.status?.ip}:${INNER_PORTS.api}`,
        pods: site.pods,
        subnet: podSubnet(site.pods, remote, numberOf(claim)),
        tunnel: remote ? { network: site.cidr, mtu: site.mtu } : undefined,
      },
    },
  };
}
