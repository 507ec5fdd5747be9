import { Clusters, Providers } from "../../api/kinds.ts";
import { conditionOf, isDeleting, isReady, keyFor } from "../../api/meta.ts";
import { LOCAL_PROVIDER } from "../../api/tenancy.ts";
import type { ClusterSpec } from "../../api/v1alpha1/cluster.ts";
import { clusterKubeconfig } from "../../client/cluster-kubeconfig.ts";
import { openSession } from "../../client/session.ts";
import { waitFor } from "../../client/wait.ts";
import { isApiError } from "../../kube/client/api.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";

/** The reasons for which a Cluster can't start that waiting will not fix. */
const HOPELESS = ["NoHost", "Unsupported", "NetworkNotFound", "NetworkNotAllowed", "NoAddress"];

type CreateOptions = GlobalOptions &
  NonNullable<ClusterSpec["workers"]> &
  Pick<ClusterSpec, "network" | "egress"> & { host?: string; provider?: string[]; maxPrice?: number; timeout: number };

export async function createCommand(name: string, options: CreateOptions): Promise<void> {
  const { min, max, spare, cpus, memory, disk, idleSeconds, network, egress, host, provider } = options;
  const { api, namespace } = await openSession(options);
  for (const each of provider?.filter((named) => named !== LOCAL_PROVIDER) ?? []) {
    // A user may not read Providers.
    const found = await api.get(Providers, keyFor(each)).catch(() => true);
    if (!found) throw new Error(`there is no Provider "${each}"; "hearth get providers" lists them`);
  }
  const spec = {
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
  await waitOn(
    name,
    options.timeout,
    async ({ signal, onProgress }) => {
      await waitFor(
        api,
        Clusters,
        cluster,
        (latest) => {
          if (!latest || isDeleting(latest)) throw new Error(`Cluster "${name}" was deleted`);
          const { reason = "", message } = conditionOf(latest.status, "Ready") ?? {};
          if (HOPELESS.includes(reason))
            throw new Error(
              `Cluster "${name}" can't start: ${message}. It waits until that is mended, or "hearth delete cluster ${name}${where}"`,
            );
          if (message) onProgress?.(message);
          return isReady(latest);
        },
        signal,
      );
    },
    "Cluster",
  );
  console.log(
    `Cluster "${name}" is Ready. To use it:\n  hearth cluster kubeconfig ${name}${where} > ${name}.kubeconfig\n  hearth kubectl --kubeconfig ${name}.kubeconfig get nodes`,
  );
}

/** The certificate is signed locally, so the user needs only the right to read the Cluster's Secret. */
export async function kubeconfigCommand(name: string, options: GlobalOptions & { ttl: number }): Promise<void> {
  const { api, namespace } = await openSession(options);
  const cluster = await api.get(Clusters, keyFor(name, namespace));
  if (!cluster) throw new Error(`there is no Cluster "${name}" in ${namespace}; "hearth get clusters" lists them`);
  process.stdout.write(await clusterKubeconfig(api, cluster, options.ttl));
}
