// Provisions and attaches the Volumes of tenant clusters. It does a CSI driver's work from outside the tenant, so that no
// credential for hearth is ever in a worker.
import { outdatedParts } from "../../../../api/live-settings.ts";
import { keyFor, keyOf } from "../../../../api/meta.ts";
import { diskName, LABELS, parentOf } from "../../../../api/names.ts";
import { STORAGE_CLASS } from "../../../../api/tenant-names.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { byDiskName } from "../../../indexes.ts";
import { buyerOfMachine } from "../../market/rental/own.ts";
import type { Tenancy } from "../tenancy.ts";
import { startTenantLoop } from "../tenant/loop.ts";
import { actOnStorage, type StorageAction } from "./act.ts";
import { attachingHost, decideAttachments, type LocalWorker } from "./attachments.ts";
import { decideClaims } from "./claims.ts";
import { machineOfClaim, volumesOf } from "./observe.ts";

export function startStorageController(tenancy: Tenancy): void {
  const { api, clusters, microVMs, vms } = tenancy;
  const runsWith = microVMs.index(byDiskName);

  function sizeInUse(volume: Volume): number {
    const name = diskName(volume);
    const inGuests = runsWith(name).map(({ spec, status }) =>
      outdatedParts(spec, status?.applied).includes("disks")
        ? 0
        : (spec.disks.find((disk) => disk.name === name)?.sizeBytes ?? 0),
    );
    return Math.min(volume.status?.sizeBytes ?? 0, ...inGuests);
  }

  const enqueue = startTenantLoop<StorageAction>(tenancy, {
    name: "tenant storage",
    decide(cluster, tenant) {
      const workers = tenancy.claimsOf(keyOf(cluster)).flatMap((claim): LocalWorker[] => {
        const vm = machineOfClaim(tenancy, cluster, claim);
        return vm ? [{ vm, node: tenant.nodes.get(keyFor(claim.metadata.name)) }] : [];
      });
      const hostFor = (name: string | undefined): string | undefined => {
        const worker = workers.find(({ node }) => node?.metadata.name === name);
        return name ? worker && attachingHost(worker) : cluster.status?.site?.hostName;
      };
      const classes = tenant.classes.list();
      const known = { volumes: volumesOf(tenancy, cluster), claims: tenant.volumeClaims.list() };
      const claims = decideClaims({ ...known, classes, persistentVolumes: tenant.volumes.list(), hostFor, sizeInUse });
      const attachments = decideAttachments({ ...known, workers, pods: tenant.pods.list() });
      // Labels come first, so that the scheduler finds a new PersistentVolume's worker fit for it.
      const actions: StorageAction[] = [...attachments.actions, ...claims.actions];
      if (!tenant.classes.get(keyFor(STORAGE_CLASS)))
        actions.push({ do: "createClass", isDefault: !classes.some(({ isDefault }) => isDefault) });
      return { actions, notices: [...attachments.notices, ...claims.notices] };
    },
    act: (action, cluster, { link }) => actOnStorage(api, link.api, action, cluster),
  });

  function enqueueCluster(cluster: Cluster | undefined): void {
    if (cluster) enqueue(keyOf(cluster));
  }
  tenancy.volumes.onChange(({ metadata }) => enqueueCluster(clusters.withUID(metadata.labels?.[LABELS.cluster] ?? "")));
  vms.onChange((vm) => enqueueCluster(buyerOfMachine(tenancy, vm)));
  microVMs.onChange((run) => {
    const vm = vms.withUID(parentOf(run)?.uid ?? "");
    enqueueCluster(vm && buyerOfMachine(tenancy, vm));
  });
}
