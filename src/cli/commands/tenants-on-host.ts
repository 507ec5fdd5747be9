// On kcp, a provider can't read its tenants' VMs, Volumes and Clusters. It follows their MicroVMs and Disks instead.

import { hasEnded } from "../../api/health.ts";
import { Disks, MicroVMs } from "../../api/kinds.ts";
import { isDeleting, type KubeObject } from "../../api/meta.ts";
import { hostNamespace, parentOf } from "../../api/names.ts";
import { fullNamespace } from "../../api/workspaces.ts";
import type { Api } from "../../kube/client/api.ts";
import { awaitAll, type Deadline } from "./await-all.ts";

/** The parent as NAMESPACE.ID/NAME, if it is in a tenant's workspace. */
export function tenantOf(child: KubeObject): string | undefined {
  const key = parentOf(child)?.key;
  return key?.workspace ? `${fullNamespace(key)}/${key.name}` : undefined;
}

function describe(child: KubeObject): string {
  return `${tenantOf(child)} is still on the host; its status in that workspace says why`;
}

/** Waits for tenants' guests and control planes to leave a host. Resolves to their Volumes that stay on it. */
export async function awaitTenantsDrained(api: Api, host: string, deadline: Deadline): Promise<string[]> {
  const awaited = { deadline, namespace: hostNamespace(host), describe };
  await awaitAll(api, MicroVMs, { ...awaited, isPending: (run) => tenantOf(run) && !hasEnded(run) });
  const disks = await awaitAll(api, Disks, {
    ...awaited,
    isPending: (disk) => tenantOf(disk) && (disk.spec.folder || disk.spec.volume?.readableBy),
  });
  return disks.flatMap((disk) =>
    disk.spec.volume && !disk.spec.volume.remote && !isDeleting(disk) ? (tenantOf(disk) ?? []) : [],
  );
}
