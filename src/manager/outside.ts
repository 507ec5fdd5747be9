import type { Api } from "../kube/client/api.ts";
import { type Connection, parseKubeconfig } from "../kube/client/kubeconfig.ts";
import { createTransport } from "../kube/client/transport.ts";
import { type Fence, fenceApi } from "../kube/runtime/fence.ts";
import { assetPath } from "../system/assets.ts";
import { YEAR_SECONDS } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { run } from "../system/run.ts";
import { createPki, type Pki } from "./controllers/cluster/plane/pki.ts";
import { openTenantLink, type TenantLink } from "./controllers/cluster/tenant/link.ts";
import { foreignApi } from "./controllers/market/foreign.ts";

export interface ProviderLink {
  api: Api;
  /** The buyer's namespace at the provider. */
  namespace: string;
  close(): void;
}

export interface ScheduledBackup {
  repository: string;
  keep: number;
  /** The environment variables with restic's password and keys. */
  settings: Record<string, string>;
  signal: AbortSignal;
}

/** What the manager's controllers touch beyond their own API server. */
export interface Outside {
  pki: Pki;
  tenant(connection: Connection): TenantLink;
  provider(kubeconfig: string): Promise<ProviderLink>;
  /** Rejects unless the backup is complete. */
  backUp(backup: ScheduledBackup): Promise<void>;
}

/** A manager that has lost the lead writes to no tenant or provider either. */
export function fenceOutside(outside: Outside, fence?: Fence): Outside {
  if (!fence) return outside;
  return {
    pki: outside.pki,
    backUp: outside.backUp,
    tenant(connection) {
      const link = outside.tenant(connection);
      return {
        ...link,
        api: fenceApi(link.api, fence),
        apply: (manifest) => fence(() => link.apply(manifest)),
        patchStatus: (kind, object, status) => fence(() => link.patchStatus(kind, object, status)),
        approve: (request, message) => fence(() => link.approve(request, message)),
        evict: (pod, dryRun) => fence(() => link.evict(pod, dryRun)),
        forceDelete: (pod) => fence(() => link.forceDelete(pod)),
      };
    },
    async provider(kubeconfig) {
      const link = await outside.provider(kubeconfig);
      return { ...link, api: fenceApi(link.api, fence) };
    },
  };
}

/** `backupFlags` tell "hearth backup" where the manager's own API server is. */
export function realOutside(backupFlags: string[]): Outside {
  return {
    // It has a process of its own, so that copying disks takes nothing from the controllers.
    async backUp({ repository, keep, settings, signal }) {
      const args = [
        assetPath("hearth.js"),
        "backup",
        `--repo=${repository}`,
        `--keep=${keep}`,
        "--quiet",
        ...backupFlags,
      ];
      const env = { RESTIC_PASSWORD_FILE: "", ...settings };
      await run(process.execPath, args, { env, signal, endsWithCaller: true }).catch((error) => {
        throw new Error(messageOf(error).replace(/^\S+ failed \(exit 1\): (hearth: )?/, ""));
      });
    },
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
