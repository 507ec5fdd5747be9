// Declares Clusters in an installation's default namespace, and works in them as their user.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Clusters, NodeClaims, Rentals, Secrets, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, type Kind, type KubeObject, keyFor } from "../../src/api/meta.ts";
import type { ClusterSpec } from "../../src/api/v1alpha1/cluster.ts";
import type { NodeClaim } from "../../src/api/v1alpha1/node-claim.ts";
import { parseKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { openTenantLink } from "../../src/manager/controllers/cluster/tenant/link.ts";
import { isRoot } from "../../src/system/home.ts";
import { succeed } from "./command.ts";
import { HEARTH, type Installation } from "./installation.ts";
import { until } from "./wait.ts";

if (!isRoot()) console.warn("SKIPPED: the cluster tests need root, as Clusters do");

/** An emulated worker that shares two cores with other suites. */
export const PATIENCE_MS = 480_000;

/** Islands have no way out, so the worker image is built first. */
export function setUpClusters(): Promise<string> {
  return succeed([...HEARTH, "setup", "--clusters"]);
}

export async function namesOf(h: Installation, kind: Kind<KubeObject>): Promise<string[]> {
  return (await (await h.api()).list(kind)).items.map(({ metadata }) => metadata.name);
}

/** What an installation has of workers, its own or others'. */
export async function workerTraces(h: Installation): Promise<string[]> {
  const names = await Promise.all([NodeClaims, Rentals, VirtualMachines, Secrets].map((kind) => namesOf(h, kind)));
  return names.flat().filter((name) => /-node\d/.test(name));
}

export async function openCluster(h: Installation, name: string, spec: ClusterSpec = {}) {
  await h.apply({ kind: "Cluster", metadata: { name }, spec: { egress: "none", dns: false, ...spec } });
  const { metadata, status } = await h.until(Clusters, name, isReady, PATIENCE_MS);
  const kubeconfig = join(h.folder, `${name}.kubeconfig`);
  const text = await h.hearth(["cluster", "kubeconfig", name]);
  await writeFile(kubeconfig, text);
  const port = await h.island.expose(status.site.port, status.site.address);
  const link = openTenantLink({ ...(await parseKubeconfig(text, name)), server: `https://127.0.0.1:${port}` });
  const kubectl = (args: string[], input?: string) =>
    h.hearth(["kubectl", "--kubeconfig", kubeconfig, ...args], { input });
  return {
    uid: metadata.uid,
    kubeconfig,
    link,
    kubectl,
    api: link.api,
    apply: (...objects: object[]) =>
      kubectl(["apply", "-f", "-"], objects.map((each) => JSON.stringify({ apiVersion: "v1", ...each })).join("\n")),
    /** Runs a shell line in a pod, and resolves to its trimmed output. */
    sh: async (pod: string, line: string) => (await kubectl(["exec", pod, "--", "sh", "-c", line])).trim(),
    edit: async (changes: ClusterSpec) => (await h.api()).patch(Clusters, keyFor(name, "default"), { spec: changes }),
    claim: (number: number, check: (claim: NodeClaim) => unknown = isReady) =>
      h.until(NodeClaims, `${name}-node${number}`, check, PATIENCE_MS),
    until: <T extends KubeObject>(kind: Kind<T>, object: string, check: (found: T) => unknown) =>
      until(
        `${kind.kind} ${object}: ${check}`,
        async () => {
          const found = await link.api.get(kind, keyFor(object, "default"));
          if (check(found)) return found ?? ({} as T);
          throw new Error(JSON.stringify(found));
        },
        PATIENCE_MS,
      ),
  };
}

export type OpenCluster = Awaited<ReturnType<typeof openCluster>>;

/** A pod on one node that serves its own name at port 80, and the caller's address at /cgi-bin/who. */
export function webPod(name: string, node: string): object {
  const script = `mkdir -p /www/cgi-bin; cd /www; hostname >index.html; head -c 2000000 /dev/zero >big
printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' >cgi-bin/who; chmod +x cgi-bin/who; echo serving; exec httpd -f -p 0.0.0.0:80`;
  const containers = [{ name, image: "localhost/busybox", command: ["sh", "-c", script] }];
  const spec = { containers, nodeSelector: { "kubernetes.io/hostname": node }, terminationGracePeriodSeconds: 0 };
  return { kind: "Pod", metadata: { name, labels: { app: name } }, spec };
}

export function service(name: string, port: number): object {
  return { kind: "Service", metadata: { name }, spec: { selector: { app: name }, ports: [{ port }] } };
}

/** Each of two web pods reaches the other, by its address and by its Service, and is seen as itself. */
export async function trafficBetween(cluster: OpenCluster, pods: [string, string]): Promise<string[]> {
  await cluster.kubectl(["wait", "--for=condition=Ready", "--timeout=400s", ...pods.map((pod) => `pod/${pod}`)]);
  const field = (object: string, path: string) => cluster.kubectl(["get", object, "-o", `jsonpath={${path}}`]);
  const ips = await Promise.all(pods.map((pod) => field(`pod/${pod}`, ".status.podIP")));
  return Promise.all(
    pods.map(async (pod, index) => {
      const serviceIP = await field(`service/${pods[1 - index]}`, ".spec.clusterIP");
      const get = "wget -q -O - http:/";
      const line = `echo $(${get}/${serviceIP}/) $(${get}/${ips[1 - index]}/cgi-bin/who) $(${get}/${serviceIP}/big | wc -c)`;
      // kube-proxy may be a moment behind the pods.
      await until(
        `${pod} to reach its peer's Service`,
        () => cluster.sh(pod, `timeout 20 ${get}/${serviceIP}/`),
        PATIENCE_MS,
      );
      return (await cluster.sh(pod, line)).replace(ips[index], "itself");
    }),
  );
}
