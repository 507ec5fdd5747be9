import type { Api } from "../kube/api.ts";
import { type Connection, parseKubeconfig } from "../kube/kubeconfig.ts";
import { createTransport } from "../kube/transport.ts";
import { YEAR_SECONDS } from "../system/clock.ts";
import { createPki, type Pki } from "./cluster/plane/pki.ts";
import { openTenantLink, type TenantLink } from "./cluster/tenant/link.ts";
import { foreignApi } from "./market/foreign.ts";

export interface ProviderLink {
  api: Api;
  /** The buyer's, there. */
  namespace: string;
  close(): void;
}

/** What the manager's controllers touch beyond their own API server. */
export interface Outside {
  pki: Pki;
  tenant(connection: Connection): TenantLink;
  provider(kubeconfig: string): Promise<ProviderLink>;
}

export function realOutside(): Outside {
  return {
    pki: createPki(Number(process.env.HEARTH_CLUSTER_CERTIFICATE_SECONDS) || YEAR_SECONDS),
    tenant: openTenantLink,
    async provider(kubeconfig) {
      const connection = await parseKubeconfig(kubeconfig, "its kubeconfig");
      if (!connection.namespace) throw new Error("its kubeconfig names no namespace");
      const transport = createTransport(connection);
      return { api: foreignApi(transport), namespace: connection.namespace, close: transport.close };
    },
  };
}
