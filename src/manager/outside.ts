import type { Api } from "../kube/client/api.ts";
import { type Connection, parseKubeconfig } from "../kube/client/kubeconfig.ts";
import { createTransport } from "../kube/client/transport.ts";
import { type Fence, fenceApi } from "../kube/runtime/fence.ts";
import { YEAR_SECONDS } from "../system/clock.ts";
import { createPki, type Pki } from "./controllers/cluster/plane/pki.ts";
import { openTenantLink, type TenantLink } from "./controllers/cluster/tenant/link.ts";
import { foreignApi } from "./controllers/market/foreign.ts";

export interface ProviderLink {
  api: Api;
  /** The buyer's namespace at the provider. */
  namespace: string;
  close(): void;
}

/** What the manager's controllers touch beyond their own API server. */
export interface Outside {
  pki: Pki;
  tenant(connection: Connection): TenantLink;
  provider(kubeconfig: string): Promise<ProviderLink>;
}

/** A manager that has lost the lead writes to no tenant or provider either. */
export function fenceOutside(outside: Outside, fence?: Fence): Outside {
  if (!fence) return outside;
  return {
    pki: outside.pki,
    tenant(connection) {
      const link = outside.tenant(connection);
      return {
        ...link,
        api: fenceApi(link.api, fence),
        apply: (manifest) => fence(() => link.apply(manifest)),
        approve: (request, message) => fence(() => link.approve(request, message)),
        evict: (pod, dryRun) => fence(() => link.evict(pod, dryRun)),
      };
    },
    async provider(kubeconfig) {
      const link = await outside.provider(kubeconfig);
      return { ...link, api: fenceApi(link.api, fence) };
    },
  };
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
