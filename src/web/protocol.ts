// What the console's server and its page say to each other.
import * as kinds from "../api/kinds.ts";
import type { KubeObject } from "../api/meta.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";

/** All that the console shows. Secrets are not among them, so no request can name one. */
export const KINDS = {
  VirtualMachine: kinds.VirtualMachines,
  Host: kinds.Hosts,
  MicroVM: kinds.MicroVMs,
  HostProcess: kinds.HostProcesses,
  MachineImage: kinds.MachineImages,
  Credential: kinds.Credentials,
  Volume: kinds.Volumes,
  SharedFolder: kinds.SharedFolders,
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
  ResourceQuota: kinds.ResourceQuotas,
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
  "SharedFolder",
  "Cluster",
  "Offer",
  "BackupSchedule",
  "ResourceQuota",
] as const;
export const DELETED = [...CREATED, "Snapshot"] as const;
export const EDITED = KIND_NAMES.filter((kind) => kind !== "Event");

/** Stands for a secret, in the objects that the page gets. */
export const HIDDEN = "(hidden)";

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
  kind: TaskRequest["kind"];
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
  | { action: "migrate"; host: string }
  | { action: "rollback"; snapshot: string }
  | { action: "claim"; name: string }
  | { action: "resize"; size: number };

export type TaskRequest = Order & { kind: (typeof DELETED)[number]; targets: Target[] };

/** An object as it was when the user began to edit it, and as they want it. */
export interface EditRequest {
  kind: KindName;
  target: Target;
  before: object;
  after: object;
}

export interface RightRequest {
  verb: "create" | "patch" | "delete";
  kind: KindName;
  namespace?: string;
  name?: string;
}

/** What the page says to a terminal in text messages. Binary ones are keys. */
export type TerminalControl = { type: "resize"; cols: number; rows: number } | { type: "drawn"; bytes: number };

export interface FileEntry {
  name: string;
  type: "file" | "folder" | "link" | "special";
  sizeBytes: number;
  mtimeMs: number;
}

/** A folder in a guest. */
export interface Folder {
  path: string;
  writable: boolean;
  /** How many entries it has. Of very many, only the first are listed. */
  count: number;
  entries: FileEntry[];
}

/** How long the certificate in a Cluster's downloaded kubeconfig lasts. */
export const KUBECONFIG_DAYS = 30;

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
