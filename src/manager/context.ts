import type { Credential } from "../api/credential.ts";
import type { Disk } from "../api/disk.ts";
import type { Host } from "../api/host.ts";
import {
  Credentials,
  Disks,
  Hosts,
  type Lease,
  Leases,
  MachineImages,
  MicroVMs,
  Migrations,
  Namespaces,
  Networks,
  type Secret,
  Secrets,
  VirtualMachines,
  Volumes,
} from "../api/kinds.ts";
import type { MachineImage } from "../api/machine-image.ts";
import type { KubeObject } from "../api/meta.ts";
import type { MicroVM } from "../api/microvm.ts";
import type { Migration } from "../api/migration.ts";
import { LABELS, SYSTEM_NAMESPACE } from "../api/names.ts";
import type { Network } from "../api/network.ts";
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
  migrations: Cache<Migration>;
  leases: Cache<Lease>;
  microVMs: Cache<MicroVM>;
  disks: Cache<Disk>;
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
    migrations: store.cache(Migrations),
    leases: store.cache(Leases),
    microVMs: store.cache(MicroVMs),
    disks: store.cache(Disks),
    secrets: store.cache(Secrets, { labels: { [LABELS.parent]: true } }),
  };
}
