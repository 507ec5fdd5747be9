// An administrator's kubeconfig for a tenant Cluster.

import { Secrets, secretBytes } from "../api/kinds.ts";
import { beside } from "../api/meta.ts";
import { AUTHORITY } from "../api/tenancy.ts";
import { adminsGroup } from "../api/tenant-names.ts";
import type { Cluster } from "../api/v1alpha1/cluster.ts";
import type { Api } from "../kube/client/api.ts";
import { renderKubeconfig } from "../kube/client/kubeconfig.ts";
import { HearthError } from "./errors.ts";

/** The certificate is signed locally, so the user needs only the right to read the Cluster's Secret. */
export async function clusterKubeconfig(api: Api, cluster: Cluster, seconds: number): Promise<string> {
  const { name } = cluster.metadata;
  const { endpoint: server, secret: secretName, message = "waiting for the manager" } = cluster.status ?? {};
  const secret = server && secretName && (await api.get(Secrets, beside(cluster, secretName)));
  if (!server || !secret) throw new HearthError("NotRunning", `Cluster "${name}" is not Ready: ${message}`);
  const authority = {
    cert: secretBytes(secret, AUTHORITY.cert).toString(),
    key: secretBytes(secret, AUTHORITY.key).toString(),
  };
  const { issue } = await import("../system/certificates.ts");
  const pair = await issue(authority, { name: "admin", groups: [adminsGroup(cluster)], client: true, seconds });
  return renderKubeconfig({ server, ca: authority.cert, ...pair }, name);
}
