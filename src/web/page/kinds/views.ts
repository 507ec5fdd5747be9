import type { KubeObject } from "../../../api/meta.ts";
import { KINDS, type KindName, type ObjectOf } from "../../protocol.ts";
import type { FieldSpec } from "../forms/field.tsx";
import { identityFields } from "../forms/identity.ts";
import { inConsoleWords } from "../logic/wording.ts";
import { BACKUP_SCHEDULES } from "./backups.tsx";
import { CATALOGS } from "./catalogs.tsx";
import { CLAIMS, CLUSTERS } from "./clusters.tsx";
import { EVENTS } from "./events.tsx";
import { FOLDERS } from "./folders.tsx";
import { HOSTS, PROCESSES, RUNS } from "./hosts.tsx";
import { MACHINES, MIGRATIONS, SNAPSHOTS } from "./machines.tsx";
import { OFFERS, PROVIDERS, RENTALS } from "./market.tsx";
import { NETWORKS } from "./networks.tsx";
import { POOLS } from "./pools.tsx";
import { QUOTAS } from "./quotas.tsx";
import { CREDENTIALS, IMAGES, VOLUMES } from "./resources.tsx";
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
  SharedFolder: FOLDERS,
  Network: NETWORKS,
  Cluster: CLUSTERS,
  NodeClaim: CLAIMS,
  Offer: OFFERS,
  Rental: RENTALS,
  Provider: PROVIDERS,
  BackupSchedule: BACKUP_SCHEDULES,
  ResourceQuota: QUOTAS,
  Event: EVENTS,
};

/** The side bar's groups. Each kind has the letter that follows g to reach it. */
export const SECTIONS: Record<string, Partial<Record<KindName, string>>> = {
  Compute: { VirtualMachine: "v", Snapshot: "s", Pool: "l", Migration: "m", Host: "h", HostProcess: "p" },
  Resources: {
    MachineImage: "i",
    Credential: "a",
    Volume: "d",
    SharedFolder: "x",
    Network: "n",
    Catalog: "t",
    ResourceQuota: "q",
  },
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

/** All the fields of a kind's form. */
export function groupsOf(kind: KindName): Record<string, FieldSpec[]> {
  return { Identity: identityFields(KINDS[kind]), ...viewOf(kind).form?.groups };
}

/** A message about an object, with buttons and labels in place of commands and API names. */
export function wordedFor(kind: KindName, message: string): string {
  return inConsoleWords(message, Object.values(groupsOf(kind)).flat());
}
