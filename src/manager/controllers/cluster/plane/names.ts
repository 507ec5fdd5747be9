// The objects that make up a control plane.

import { type Secret, secretBytes } from "../../../../api/kinds.ts";
import { type Key, keyFor, type Metadata } from "../../../../api/meta.ts";
import { childName, hostNamespace, LABELS, parentLink } from "../../../../api/names.ts";
import { AUTHORITY } from "../../../../api/tenancy.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { Connection } from "../../../../kube/client/kubeconfig.ts";

export function authorityName(cluster: Cluster): string {
  return childName(cluster, "authority");
}

/** The key of one of the Cluster's objects in a host's namespace, by default that of its control plane. */
export function onHost(cluster: Cluster, name: string, hostName = cluster.status?.site?.hostName): Key {
  return keyFor(name, hostNamespace(hostName ?? ""));
}

/** Each renewal gets its own Secret, so that no process starts with a mix of old and new certificates. */
export function pkiKey(cluster: Cluster): Key | undefined {
  const serial = cluster.status?.certificates?.serial;
  return serial === undefined ? undefined : onHost(cluster, childName(cluster, `pki-${serial}`));
}

/** The metadata of a Cluster's part. The orphan collector uses its labels to clean up after a forced removal. */
export function partOf(cluster: Cluster, { name, namespace }: Key): Partial<Metadata> {
  const { labels, annotations } = parentLink(cluster);
  return {
    name,
    namespace: namespace || undefined,
    annotations,
    labels: { ...labels, [LABELS.cluster]: cluster.metadata.uid },
  };
}

export function endpointOf({ status }: Cluster): string {
  return `https://${status?.site?.address}:${status?.site?.port}`;
}

export function adminConnection(cluster: Cluster, pki: Secret): Connection {
  const entry = (name: string): string => secretBytes(pki, name).toString();
  return { server: endpointOf(cluster), ca: entry(AUTHORITY.cert), cert: entry("admin.crt"), key: entry("admin.key") };
}
