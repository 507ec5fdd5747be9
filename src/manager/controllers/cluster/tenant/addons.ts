// What hearth puts into every tenant cluster.

import type { Manifest } from "../../../../api/manifests/manifest.ts";
import { admission, allow, binding, role } from "../../../../api/manifests/rbac.ts";
import { SERVICES } from "../../../../api/tenancy.ts";
import { adminsGroup } from "../../../../api/tenant-names.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import { joinManifests } from "./join.ts";

const DNS_IMAGE = "localhost/coredns";

export const COREFILE = `.:53 {
    errors
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    cache 30
    reload
    loadbalance
}
`;

export function adminsBinding(cluster: Cluster): Manifest {
  return binding({ kind: "Group", name: adminsGroup(cluster) }, role("cluster-admin", []), { name: "hearth:admins" });
}

export function addons({ spec, status }: Cluster): Manifest[] {
  return [
    ...joinManifests(),
    ...admission({
      name: "network-policies",
      kinds: [{ plural: "networkpolicies", apiVersion: "networking.k8s.io/v1" }],
      holds: `${spec.enforcesNetworkPolicy === true}`,
      message:
        "nothing in this cluster would enforce it; install an enforcer, and set the Cluster's spec.enforcesNetworkPolicy",
    }),
    // The controller manager would create this account a few seconds later, and until then every pod is refused.
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace: "default" } },
    ...(status?.site?.dns ? dns(spec.dnsImage ?? DNS_IMAGE) : []),
  ];
}

/** A DaemonSet, since a Deployment would keep one worker from ever being idle. */
function dns(image: string): Manifest[] {
  const labels = { "k8s-app": "kube-dns" };
  const metadata = { name: "coredns", namespace: "kube-system", labels };
  const reader = role("hearth:coredns", [
    allow("", ["endpoints", "services", "pods", "namespaces"], ["list", "watch"]),
    allow("discovery.k8s.io", ["endpointslices"], ["list", "watch"]),
  ]);
  const container = {
    name: "coredns",
    image,
    args: ["-conf", "/etc/coredns/Corefile"],
    resources: { requests: { cpu: "20m", memory: "24Mi" } },
    volumeMounts: [{ name: "config", mountPath: "/etc/coredns", readOnly: true }],
    readinessProbe: { httpGet: { path: "/ready", port: 8181 }, periodSeconds: 5, timeoutSeconds: 5 },
    securityContext: { readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] } },
  };
  const pod = {
    serviceAccountName: "coredns",
    dnsPolicy: "Default",
    priorityClassName: "system-node-critical",
    tolerations: [{ operator: "Exists" }],
    containers: [container],
    volumes: [{ name: "config", configMap: { name: "coredns" } }],
  };
  const ports = ["UDP", "TCP"].map((protocol) => ({ name: `dns-${protocol.toLowerCase()}`, port: 53, protocol }));
  // A worker keeps its old pod until the new one is Ready, so a bad image costs no worker its name server.
  const updateStrategy = { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
  return [
    reader,
    binding({ kind: "User", name: "system:serviceaccount:kube-system:coredns" }, reader),
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { Corefile: COREFILE } },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { ...metadata, name: "kube-dns" },
      spec: { selector: labels, clusterIP: SERVICES.dns, ports },
    },
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata,
      spec: { selector: { matchLabels: labels }, updateStrategy, template: { metadata: { labels }, spec: pod } },
    },
  ];
}
