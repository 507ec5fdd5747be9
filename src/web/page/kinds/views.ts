import type { KubeObject } from "../../../api/meta.ts";
import type { KindName, ObjectOf } from "../../protocol.ts";
import { BACKUP_SCHEDULES } from "./backups.tsx";
import { CATALOGS } from "./catalogs.tsx";
import { CLAIMS, CLUSTERS } from "./clusters.tsx";
import { EVENTS } from "./events.tsx";
import { HOSTS, PROCESSES, RUNS } from "./hosts.tsx";
import { MACHINES, MIGRATIONS, SNAPSHOTS } from "./machines.tsx";
import { OFFERS, PROVIDERS, RENTALS } from "./market.tsx";
import { POOLS } from "./pools.tsx";
import { CREDENTIALS, IMAGES, NETWORKS, VOLUMES } from "./resources.tsx";
import type { View } from "./view.tsx";

const VIEWS: { [K in KindName]: View<ObjectOf<K>> } = {
  VirtualMachine: MACHINES,
  Snapshot: SNAPSHOTS,
  Pool: POOLS,
  Catalog: CATALOGS,
  Migration: MIGRATIONS,
  Host: HOSTS,
  HostProcess: PROCESSES,
  MicroVM: RUNS,
  MachineImage: IMAGES,
  Credential: CREDENTIALS,
  Volume: VOLUMES,
  Network: NETWORKS,
  Cluster: CLUSTERS,
  NodeClaim: CLAIMS,
  Offer: OFFERS,
  Rental: RENTALS,
  Provider: PROVIDERS,
  BackupSchedule: BACKUP_SCHEDULES,
  Event: EVENTS,
};

/** The side bar's groups. Each kind has the letter that follows g to reach it. */
export const SECTIONS: Record<string, Partial<Record<KindName, string>>> = {
  Compute: { VirtualMachine: "v", Snapshot: "s", Pool: "l", Migration: "m", Host: "h", HostProcess: "p" },
  Resources: { MachineImage: "i", Credential: "a", Volume: "d", Network: "n", Catalog: "t" },
  Kubernetes: { Cluster: "c", NodeClaim: "w" },
  Market: { Offer: "f", Rental: "r", Provider: "b" },
  Activity: { BackupSchedule: "u", Event: "e" },
};

export function entriesOf(section: Partial<Record<KindName, string>>): [KindName, string][] {
  return Object.entries(section) as [KindName, string][];
}

/** It must be given only objects of that kind. */
export function viewOf(kind: KindName): View<KubeObject> {
  return VIEWS[kind] as unknown as View<KubeObject>;
}
