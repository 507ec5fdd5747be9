// Tenant clusters, and their claims for workers.
import type { VNode } from "preact";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import { KUBECONFIG_DAYS } from "../../protocol.ts";
import { priceText } from "../logic/format.ts";
import { number, words } from "../logic/formats.ts";
import { DownloadButton } from "../parts/download-button.tsx";
import type { Column } from "../parts/table.tsx";
import { pathFor } from "../state/server.ts";
import { EGRESS_FIELD } from "../vm/form.ts";
import { AGE, columnsWith, isBeside, MESSAGE, NAME, Related, refColumn, refs, STATUS, type View } from "./view.tsx";

export function workerText({ cpus, memory, disk }: { cpus: number; memory: string; disk: string }): string {
  return `${cpus} CPU, ${memory} memory, ${disk} disk`;
}

export function priceColumn<T>(title: string, order: (row: T) => number | undefined): Column<T> {
  return { title, width: 90, numeric: true, order, text: (row) => priceText(order(row)) };
}

function workersText({ status }: Cluster): string {
  return `${status?.readyWorkers ?? 0} of ${status?.workers ?? 0} joined`;
}

function Kubeconfig({ of: { metadata, status } }: { of: Cluster }): VNode {
  if (!status?.endpoint || !status.secret)
    return <span class="muted">It has none until its control plane is placed.</span>;
  return (
    <span class="toolbar">
      <DownloadButton label="Download kubeconfig" path={pathFor("/api/downloads/kubeconfig", metadata)} />
      <small>It makes you the cluster's administrator for {KUBECONFIG_DAYS} days.</small>
    </span>
  );
}

export const CLUSTER_SUMMARY: Column<Cluster>[] = [NAME, STATUS, { title: "Workers", width: 130, text: workersText }];

export const CLAIMS: View<NodeClaim> = {
  title: "Node claims",
  icon: "claim",
  purpose: "A NodeClaim is one wanted worker of a Cluster. hearth makes one when a pod has no room.",
  columns: columnsWith<NodeClaim>(
    refColumn("Cluster", "Cluster", ({ spec }) => spec.cluster, 110),
    refColumn("Provider", "Provider", ({ status }) => status?.choice?.provider, 100),
    priceColumn("Price/h", ({ status }) => status?.choice?.pricePerHour),
    priceColumn("Cost", ({ status }) => status?.cost),
  ),
  facts: (claim) => ({
    Cluster: refs("Cluster", claim, claim.spec.cluster),
    Size: workerText(claim.spec),
    Provider: refs("Provider", claim, claim.status?.choice?.provider),
    Offer: claim.status?.choice?.offer,
    Rental: refs("Rental", claim, claim.status?.rental?.name),
    Address: claim.status?.machine?.address,
    "Price per hour": priceText(claim.status?.choice?.pricePerHour),
    "Cost so far": priceText(claim.status?.cost),
  }),
};

export const CLUSTERS: View<Cluster> = {
  title: "Clusters",
  icon: "cluster",
  purpose: "A Cluster is a tenant Kubernetes cluster, which rents a worker VM when a pod needs one.",
  columns: [
    ...CLUSTER_SUMMARY,
    { title: "Version", width: 86, text: ({ spec }) => spec.version },
    { title: "Endpoint", width: 200, text: ({ status }) => status?.endpoint },
    MESSAGE,
    AGE,
  ],
  facts(cluster) {
    const { spec, status } = cluster;
    return {
      Version: spec.version,
      Endpoint: status?.endpoint,
      Kubeconfig: <Kubeconfig of={cluster} />,
      Workers: workersText(cluster),
      Limits: `${spec.workers.min} to ${spec.workers.max} workers, with ${spec.workers.spare} spare`,
      "Worker size": workerText(spec.workers),
      "Control plane": refs("Host", cluster, status?.site?.hostName),
      Network: refs("Network", cluster, status?.site?.network),
      Providers: refs("Provider", cluster, ...(spec.providers ?? [])),
      "Highest price": priceText(spec.maxPricePerHour),
      "Last failed launch": status?.failures?.message,
    };
  },
  lead: (cluster) => (
    <Related
      title="Node claims"
      kind="NodeClaim"
      columns={CLAIMS.columns}
      where={(claim) => isBeside(claim, cluster) && claim.spec.cluster === cluster.metadata.name}
      none="It wants no workers now"
    />
  ),
  form: {
    title: "Create cluster",
    groups: {
      Workers: [
        { path: "workers.min", label: "Fewest", blank: "0", format: number },
        { path: "workers.max", label: "Most", blank: "10", format: number },
        { path: "workers.spare", label: "Idle ones to keep", blank: "0", format: number },
        { path: "workers.cpus", label: "CPUs of each", blank: "1", format: number },
        { path: "workers.memory", label: "Memory of each", blank: "512Mi" },
        { path: "workers.disk", label: "Disk of each", blank: "4Gi", hint: "A change of size applies to new workers." },
      ],
      Renting: [
        {
          path: "providers",
          label: "Only these providers",
          format: words,
          hint: 'With none named, it rents from any. "local" is this installation.',
        },
        { path: "maxPricePerHour", label: "Highest price per hour", blank: "it has no limit", format: number },
      ],
      Network: [
        { path: "network", label: "Network", blank: "one of its own", control: { names: "Network" }, fixed: true },
        { ...EGRESS_FIELD, fixed: true },
      ],
    },
  },
};
