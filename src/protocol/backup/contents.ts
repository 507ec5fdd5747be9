// The paths within a backup, and what a client and an agent say to each other about one.

import type { HomeConfig } from "../../system/home.ts";

/** A writable disk's own layer, as qcow2 whatever the disk's format. */
export const LAYER_FILE = "layer.qcow2";
/** A snapshot of etcd: the installation's, or in a disk's folder a tenant's. */
export const ETCD_FILE = "etcd.db";
export const HOST_FILE = "host.json";

export const imagePath = (sha256: string): string => `images/${sha256}`;
export const hostPath = (host: string): string => `hosts/${host}`;

/** host.json, which a host that joined has beside its keys. */
export type JoinedHost = Pick<HomeConfig, "address" | "external" | "kubeconfig">;

export type BackupRequest =
  /** The names of Disks. Those of a group are one VM's, and are copied at one instant. */
  | { groups: string[][]; imagesHeld: string[] }
  /** All that the host sent has been stored. */
  | { isStored: true };

export interface BackupNotice {
  progress?: string;
  /** These Disks were not sent. */
  failed?: { disks: string[]; cause: string };
  /** These were sent as a power cut would have left them. */
  unfrozen?: string[];
}

/** An agent's answer, once it has the disks that it was sent. It keeps them until the connection closes. */
export interface RestoreAnswer {
  failure?: string;
}
