import type { Cluster } from "../api/cluster.ts";
import type { Credential } from "../api/credential.ts";
import type { Disk } from "../api/disk.ts";
import type { Host } from "../api/host.ts";
import type { HostProcess } from "../api/host-process.ts";
import {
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
  Providers,
  Rentals,
  type Secret,
  Secrets,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../api/kinds.ts";
import type { MachineImage } from "../api/machine-image.ts";
import type { KubeObject } from "../api/meta.ts";
import type { MicroVM } from "../api/microvm.ts";
import type { Migration } from "../api/migration.ts";
import { LABELS, SYSTEM_NAMESPACE } from "../api/names.ts";
import type { Network } from "../api/network.ts";
import type { NodeClaim } from "../api/node-claim.ts";
import type { Offer } from "../api/offer.ts";
import type { Provider } from "../api/provider.ts";
import type { Rental } from "../api/rental.ts";
import type { Snapshot } from "../api/snapshot.ts";
import type { VirtualMachine } from "../api/virtual-machine.ts";
import type { Volume } from "../api/volume.ts";
import type { Cache } from "../kube/cache.ts";
import type { Runtime } from "../kube/runtime.ts";
import { createStore, type Store } from "../kube/store.ts";

export interface ManagerContext extends Store {
  vms: Cache<VirtualMachine>;
  volumes: Cache<Volume>;
  credentials: Cache<Credential>;
  /** Only the system namespace, whose annotations are the installation's settings. */
  namespaces: Cache<KubeObject>;
  images: Cache<MachineImage>;
  hosts: Cache<Host>;
  networks: Cache<Network>;
  snapshots: Cache<Snapshot>;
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
}

export function createManagerContext(runtime: Runtime): ManagerContext {
  const store = createStore(runtime);
  return {
    ...store,
    vms: store.cache(VirtualMachines),
    volumes: store.cache(Volumes),
    credentials: store.cache(Credentials),
    namespaces: store.cache(Namespaces, { name: SYSTEM_NAMESPACE }),
    images: store.cache(MachineImages),
    hosts: store.cache(Hosts),
    networks: store.cache(Networks),
    snapshots: store.cache(Snapshots),
    migrations: store.cache(Migrations),
    // An existing cluster's nodes renew theirs all the time.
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
