// What the console's server and its page say to each other.
import * as kinds from "../api/kinds.ts";
import type { KubeObject } from "../api/meta.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";

/** All that the console reads. Secrets are not among them, so no request can name one. */
export const KINDS = {
  VirtualMachine: kinds.VirtualMachines,
  Host: kinds.Hosts,
  MicroVM: kinds.MicroVMs,
  HostProcess: kinds.HostProcesses,
  MachineImage: kinds.MachineImages,
  Credential: kinds.Credentials,
  Volume: kinds.Volumes,
  Snapshot: kinds.Snapshots,
  Pool: kinds.Pools,
  Catalog: kinds.Catalogs,
  Migration: kinds.Migrations,
  Network: kinds.Networks,
  Cluster: kinds.Clusters,
  NodeClaim: kinds.NodeClaims,
  Offer: kinds.Offers,
  Provider: kinds.Providers,
  Rental: kinds.Rentals,
  BackupSchedule: kinds.BackupSchedules,
  Event: kinds.Events,
};
export type KindName = keyof typeof KINDS;
export type ObjectOf<K extends KindName> = NonNullable<(typeof KINDS)[K]["objectType"]>;
export const KIND_NAMES = Object.keys(KINDS) as KindName[];

/** The kinds that it creates. It deletes these and Snapshots. */
export const CREATED = [
  "VirtualMachine",
  "Pool",
  "MachineImage",
  "Credential",
  "Volume",
  "Network",
  "Cluster",
] as const;
export const DELETED = [...CREATED, "Snapshot"] as const;

/** A browser can set no header on a WebSocket, so the token goes as a second subprotocol beside this one. */
export const SUBPROTOCOL = "hearth";
/** The live connection says something at least this often. */
export const BEAT_MS = 10_000;
/** How a stream's WebSocket closes when the stream failed. The reason says why. */
export const STREAM_FAILED = 4000;

/** How the reading of one kind stands. */
export type Access =
  | { state: "loading" }
  | { state: "live"; onlyNamespace?: string }
  | { state: "forbidden" }
  | { state: "failed"; message: string };

export interface KindUpdate {
  kind: KindName;
  access: Access;
  /** `put` is all that there is. */
  whole: boolean;
  put: KubeObject[];
  /** Each as `slotOf` gives it. */
  gone: string[];
}

export interface About {
  server: string;
  user?: string;
  /** Where new objects go by default. */
  namespace: string;
  /** The page begins with that namespace alone. */
  oneNamespace: boolean;
}

/** One action on some objects, for as long as it runs or has failures to show. */
export interface Task {
  id: string;
  action: TaskRequest["action"];
  /** The name of its one object, or how many it has. */
  subject: string;
  total: number;
  done: number;
  progress?: string;
  failures: { name: string; message: string }[];
}

/** One message of the live connection. An empty one is a heartbeat. */
export interface Update {
  about?: About;
  kinds?: KindUpdate[];
  tasks?: Task[];
}

export interface Target {
  namespace?: string;
  name: string;
  uid: string;
}

export type Order =
  | { action: "start" | "stop" | "restart" | "pause" | "resume" | "delete" }
  | { action: "snapshot"; name: string; memory: boolean }
  | { action: "fork"; count: number }
  | { action: "migrate"; host: string };

export type TaskRequest = Order & { kind: (typeof DELETED)[number]; targets: Target[] };

export function slotOf({ namespace, name }: { namespace?: string; name: string }): string {
  return `${namespace ?? ""}/${name}`;
}

/** Snapshots of several VMs each take their VM's name before the one that was given. */
export function snapshotName(given: string, vm: string, among: number): string {
  return among === 1 ? given : `${vm}-${given}`;
}

/** Changes with each restart and migration, and is undefined while no VMM runs. */
export function runKey({ status }: VirtualMachine): string | undefined {
  const live =
    status?.microVM &&
    !status.savedGuest &&
    status.phase !== "Pending" &&
    status.phase !== "Stopped" &&
    status.phase !== "Error";
  return live ? `${status.agent?.hostName}/${status.microVM}` : undefined;
}
