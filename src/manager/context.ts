import {
  BackupSchedules,
  Catalogs,
  Clusters,
  Credentials,
  Disks,
  HostProcesses,
  Hosts,
  type Lease,
  Leases,
  MachineImages,
  MicroVMs,
  Migrations,
  Namespaces,
  Networks,
  NodeClaims,
  Offers,
  Pools,
  Providers,
  Rentals,
  ResourceQuotas,
  type Secret,
  Secrets,
  SharedFolders,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../api/kinds.ts";
import type { KubeObject } from "../api/meta.ts";
import { LABELS } from "../api/names.ts";
import type { BackupSchedule } from "../api/v1alpha1/backup-schedule.ts";
import type { Catalog } from "../api/v1alpha1/catalog.ts";
import type { Cluster } from "../api/v1alpha1/cluster.ts";
import type { Credential } from "../api/v1alpha1/credential.ts";
import type { Disk } from "../api/v1alpha1/disk.ts";
import type { Host } from "../api/v1alpha1/host.ts";
import type { HostProcess } from "../api/v1alpha1/host-process.ts";
import type { MachineImage } from "../api/v1alpha1/machine-image.ts";
import type { MicroVM } from "../api/v1alpha1/microvm.ts";
import type { Migration } from "../api/v1alpha1/migration.ts";
import type { Network } from "../api/v1alpha1/network.ts";
import type { NodeClaim } from "../api/v1alpha1/node-claim.ts";
import type { Offer } from "../api/v1alpha1/offer.ts";
import type { Pool } from "../api/v1alpha1/pool.ts";
import type { Provider } from "../api/v1alpha1/provider.ts";
import type { Rental } from "../api/v1alpha1/rental.ts";
import type { SharedFolder } from "../api/v1alpha1/shared-folder.ts";
import type { Snapshot } from "../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../api/v1alpha1/volume.ts";
import type { Cache } from "../kube/runtime/cache.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { createStore, type Store } from "../kube/runtime/store.ts";
import { type RoundRobin, roundRobin } from "../system/serial.ts";
import { type Quotas, trackQuotas } from "./quotas.ts";

export interface ManagerContext extends Store {
  vms: Cache<VirtualMachine>;
  volumes: Cache<Volume>;
  credentials: Cache<Credential>;
  /** Their annotations hold the installation's settings, and each namespace's egress ceiling. */
  namespaces: Cache<KubeObject>;
  images: Cache<MachineImage>;
  hosts: Cache<Host>;
  networks: Cache<Network>;
  sharedFolders: Cache<SharedFolder>;
  snapshots: Cache<Snapshot>;
  pools: Cache<Pool>;
  migrations: Cache<Migration>;
  leases: Cache<Lease>;
  microVMs: Cache<MicroVM>;
  disks: Cache<Disk>;
  /** Only those of tenant control planes. */
  processes: Cache<HostProcess>;
  clusters: Cache<Cluster>;
  claims: Cache<NodeClaim>;
  rentals: Cache<Rental>;
  offers: Cache<Offer>;
  providers: Cache<Provider>;
  /** Only those that the manager made. */
  secrets: Cache<Secret>;
  catalogs: Cache<Catalog>;
  backupSchedules: Cache<BackupSchedule>;
  quotas: Quotas;
  /** The decisions that take capacity or quota wait here, whatever their kind. */
  admissions: RoundRobin;
}

export function createManagerContext(runtime: Runtime): ManagerContext {
  const store = createStore(runtime);
  const counted = {
    vms: store.cache(VirtualMachines),
    volumes: store.cache(Volumes),
    snapshots: store.cache(Snapshots),
  };
  return {
    ...store,
    ...counted,
    quotas: trackQuotas({ ...counted, resourceQuotas: store.cache(ResourceQuotas) }),
    admissions: roundRobin(),
    backupSchedules: store.cache(BackupSchedules),
    catalogs: store.cache(Catalogs),
    credentials: store.cache(Credentials),
    namespaces: store.cache(Namespaces),
    images: store.cache(MachineImages),
    hosts: store.cache(Hosts),
    networks: store.cache(Networks),
    sharedFolders: store.cache(SharedFolders),
    pools: store.cache(Pools),
    migrations: store.cache(Migrations),
    // The nodes of an existing cluster renew their Leases constantly, and hearth does not need those.
    leases: store.cache(Leases, { exceptNamespace: "kube-node-lease" }),
    microVMs: store.cache(MicroVMs),
    disks: store.cache(Disks),
    processes: store.cache(HostProcesses, { labels: { [LABELS.cluster]: true } }),
    clusters: store.cache(Clusters),
    claims: store.cache(NodeClaims),
    rentals: store.cache(Rentals),
    offers: store.cache(Offers),
    providers: store.cache(Providers),
    secrets: store.cache(Secrets, { labels: { [LABELS.parent]: true } }),
  };
}
