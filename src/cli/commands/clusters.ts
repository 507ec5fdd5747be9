import { randomUUID } from "node:crypto";
import { Clusters, Providers } from "../../api/kinds.ts";
import { conditionOf, isDeleting, isReady, keyFor, keyOf } from "../../api/meta.ts";
import { ANNOTATIONS } from "../../api/names.ts";
import { KUBERNETES_MINORS, LOCAL_PROVIDER } from "../../api/tenancy.ts";
import { revocationsOf } from "../../api/tenant-names.ts";
import type { Cluster, ClusterSpec } from "../../api/v1alpha1/cluster.ts";
import { clusterKubeconfig } from "../../client/cluster-kubeconfig.ts";
import { openSession } from "../../client/session.ts";
import { waitFor } from "../../client/wait.ts";
import { type Api, isApiError } from "../../kube/client/api.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";

/** The reasons for which a Cluster can't start that waiting will not fix. */
const HOPELESS = ["NoHost", "Unsupported", "NetworkNotFound", "NetworkNotAllowed", "NoAddress"];

type CreateOptions = GlobalOptions &
  NonNullable<ClusterSpec["workers"]> &
  Pick<ClusterSpec, "network" | "egress"> & {
    kubernetes?: string;
    host?: string;
    provider?: string[];
    maxPrice?: number;
    timeout: number;
  };

export async function createCommand(name: string, options: CreateOptions): Promise<void> {
  const { min, max, spare, cpus, memory, disk, idleSeconds, network, egress, host, provider } = options;
  const { api, namespace } = await openSession(options);
  for (const each of provider?.filter((named) => named !== LOCAL_PROVIDER) ?? []) {
    // A user may not read Providers.
    const found = await api.get(Providers, keyFor(each)).catch(() => true);
    if (!found) throw new Error(`there is no Provider "${each}"; "hearth get providers" lists them`);
  }
  const spec = {
    version: options.kubernetes,
    maxPricePerHour: options.maxPrice,
    workers: { min, max, spare, cpus, memory, disk, idleSeconds },
    network,
    egress,
    providers: provider,
    controlPlane: { hostName: host },
  };
  const cluster = await api.create(Clusters, { metadata: { name, namespace }, spec }).catch((error) => {
    throw isApiError(error, "Invalid")
      ? new UsageError(error.message.replace(/(<nil>: )?Invalid value: "(object)?": /g, ""))
      : error;
  });
  const where =
    (options.namespace ? ` -n ${namespace}` : "") + (options.kubeconfig ? ` --kubeconfig ${options.kubeconfig}` : "");
  await waitOnCluster(api, cluster, options.timeout, (latest) => {
    const { reason = "", message } = conditionOf(latest.status, "Ready") ?? {};
    if (HOPELESS.includes(reason))
      throw new Error(
        `Cluster "${name}" can't start: ${message}. It waits until that is fixed, or "hearth delete cluster ${name}${where}"`,
      );
    return isReady(latest);
  });
  console.log(
    `Cluster "${name}" is Ready. To use it:\n  hearth cluster kubeconfig ${name}${where} > ${name}.kubeconfig\n  hearth kubectl --kubeconfig ${name}.kubeconfig get nodes`,
  );
}

function waitOnCluster(
  api: Api,
  cluster: Cluster,
  seconds: number,
  isDone: (latest: Cluster) => boolean,
): Promise<unknown> {
  const { name } = cluster.metadata;
  return waitOn(
    name,
    seconds,
    async ({ signal, onProgress }) => {
      await waitFor(
        api,
        Clusters,
        cluster,
        (latest) => {
          if (!latest || isDeleting(latest)) throw new Error(`Cluster "${name}" was deleted`);
          if (latest.status?.message) onProgress?.(latest.status.message);
          return isDone(latest);
        },
        signal,
      );
    },
    "Cluster",
  );
}

async function findCluster(name: string, options: GlobalOptions): Promise<{ api: Api; cluster: Cluster }> {
  const { api, namespace } = await openSession(options);
  const cluster = await api.get(Clusters, keyFor(name, namespace));
  if (!cluster) throw new Error(`there is no Cluster "${name}" in ${namespace}; "hearth get clusters" lists them`);
  return { api, cluster };
}

export async function kubeconfigCommand(name: string, options: GlobalOptions & { ttl: number }): Promise<void> {
  const { api, cluster } = await findCluster(name, options);
  process.stdout.write(await clusterKubeconfig(api, cluster, options.ttl));
}

export async function revokeCommand(name: string, options: GlobalOptions & { timeout: number }): Promise<void> {
  const { api, cluster } = await findCluster(name, options);
  const metadata = { uid: cluster.metadata.uid, annotations: { [ANNOTATIONS.revoke]: randomUUID() } };
  const asked = await api.patch(Clusters, keyOf(cluster), { metadata });
  await waitOnCluster(
    api,
    asked,
    options.timeout,
    ({ status }) => (status?.kubeconfigs?.inForce ?? 0) > revocationsOf(asked),
  );
  console.log(
    `The kubeconfigs of Cluster "${name}" are revoked. "hearth cluster kubeconfig ${name}" prints a new one.\nAny that hearth 0.1.0 printed work until they expire.`,
  );
}

export async function upgradeCommand(name: string, options: GlobalOptions & { timeout: number }): Promise<void> {
  const { api, cluster } = await findCluster(name, options);
  const { version: running, upgrade } = cluster.status ?? {};
  if (!running) throw new Error(`Cluster "${name}" has not started`);
  const setVersion = (version: string): Promise<Cluster> =>
    api.patch(Clusters, keyOf(cluster), { metadata: { uid: cluster.metadata.uid }, spec: { version } });
  const isCalledOff = ({ status }: Cluster): boolean => status?.upgrade === undefined;
  if (upgrade?.phase === "Failed") await waitOnCluster(api, await setVersion(running), options.timeout, isCalledOff);

  const to = KUBERNETES_MINORS[KUBERNETES_MINORS.indexOf(running) + 1] ?? running;
  await waitOnCluster(api, await setVersion(to), options.timeout, ({ status }) => {
    if (status?.upgrade?.phase === "Failed")
      throw new Error(
        `the upgrade to ${to} failed, and Cluster "${name}" goes on with ${running}: ${status.upgrade.message}`,
      );
    return status?.version === to && status.oldWorkers === undefined;
  });
  console.log(`Cluster "${name}" runs Kubernetes ${to}${to === running ? ", the newest that this hearth has" : ""}.`);
}
