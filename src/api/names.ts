import { createHash } from "node:crypto";
import { GROUP, type Key, type KubeObject, keyFor, keyOf, keyText, parseKey } from "./meta.ts";

export const SYSTEM_NAMESPACE = "hearth-system";
/** Holds the service accounts of hosts, on a control plane that is not hearth's own. */
export const HOSTS_NAMESPACE = "hearth-hosts";
export const STARTER_IMAGE = "starter";
/** The name of a namespace's one Catalog. */
export const CATALOG = "default";

/** The Secret that says how to reach Longhorn. */
export const LONGHORN_SETTINGS = keyFor("longhorn", SYSTEM_NAMESPACE);

export const OBJECT_NAME = /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/;

export const LABELS = {
  /** On a host's namespace: the host's name. */
  host: `${GROUP}/host`,
  /** On what the manager makes for an object: that object's UID. */
  parent: `${GROUP}/parent-uid`,
  /** On a VirtualMachine that waits for a claim: its Pool's name. */
  pool: `${GROUP}/pool`,
  /** Beside that: the status.revision of the Pool that it was made from. */
  revision: `${GROUP}/revision`,
  /** On a VirtualMachine from a Pool: the name that its claimer gave it. */
  name: `${GROUP}/name`,
  /** On a VirtualMachine that the gateway serves. */
  sandbox: `${GROUP}/sandbox`,
  /** On a Secret that holds one of the gateway's API keys: the key's name. */
  apiKey: `${GROUP}/api-key`,
  /** On a Snapshot that spec.snapshots asked for: its VM's UID. */
  scheduledFor: `${GROUP}/scheduled-for`,
  /** On a Snapshot that brings a VM's disks back from a backup, and goes once the VM has them. */
  fromBackup: `${GROUP}/from-backup`,
  /** On a warm Snapshot of a worker: the UID of the Cluster or Offer that it is for. */
  warmFor: `${GROUP}/warm-for`,
  microVM: `${GROUP}/microvm`,
  slot: `${GROUP}/slot`,
  /** On a Rental, a vault entry, or a Volume for a tenant's claim: its Cluster's UID. */
  cluster: `${GROUP}/cluster-uid`,
  /** On a Rental: the UID of the buyer's system namespace, which stands for that installation. */
  buyer: `${GROUP}/buyer`,
  /** On a RoleBinding: it gives the manager that namespace's Secrets. */
  secretAccess: `${GROUP}/secret-access`,
  /** A tenant's kcp workspace. On a Rental, that of its Cluster. On a ResourceQuota, the one that it limits. */
  workspace: `${GROUP}/workspace`,
} as const;

export const ANNOTATIONS = {
  /** The key of the object that the parent label names. */
  parent: `${GROUP}/parent`,
  /** On a root Disk: the key and UID of its VirtualMachine, whose console log it keeps. */
  virtualMachine: `${GROUP}/virtual-machine`,
  /** On a root Disk, where its host has a stream key: the public key that verifies its VM's stream tokens. */
  passKey: `${GROUP}/pass-key`,
  /** On the system namespace: the release of hearth that installed it, on a control plane that is not its own. */
  release: `${GROUP}/release`,
  /** On a VirtualMachine: it is deleted once this stops changing. */
  keepAlive: `${GROUP}/keep-alive`,
  /** On a VirtualMachine: a request to move it once, as HOST/TOKEN. A new token makes a new request. */
  migrate: `${GROUP}/migrate`,
  /** On a VirtualMachine that idleness has paused: its status.savedGuest, to have it resumed. */
  wake: `${GROUP}/wake`,
  /** On a namespace: the most egress that its VMs get. */
  maxEgress: `${GROUP}/max-egress`,
  /** Beside that: the entries that its VMs' spec.allow may still name, as HOST[:PORT] with commas between. */
  maxAllow: `${GROUP}/max-allow`,
  /** On a sandbox, and on its Snapshots: what the gateway was told of it, as JSON. */
  sandbox: `${GROUP}/sandbox`,
  /** On a fork: the inheritable fields that its creator set, with commas between. */
  ownFields: `${GROUP}/own-fields`,
  /** On a Disk: an administrator may delete it, and its data. */
  discard: `${GROUP}/discard`,
  /** On a Volume: the VirtualMachine that has claimed it. */
  claim: `${GROUP}/claim`,
  /** On a Volume for a tenant's claim: the name of its PersistentVolume in the tenant cluster. */
  persistentVolume: `${GROUP}/persistent-volume`,
  /** Beside that: the PersistentVolume's reclaim policy. */
  reclaimPolicy: `${GROUP}/reclaim-policy`,
  /** On a Cluster: a request to revoke its kubeconfigs. A new value makes a new request. */
  revoke: `${GROUP}/revoke`,
  /** On the worker image: the WORKER_REVISION of the hearth that asked for it. */
  workerRevision: `${GROUP}/worker-revision`,
  /** On a warm Snapshot of a worker: when a fork of it failed to start. */
  forkFailedAt: `${GROUP}/fork-failed-at`,
  /** On the system namespace: the VMM of VMs that name none. */
  defaultVmm: `${GROUP}/default-vmm`,
  /** On a Host that joined: the SHA-256 of its public key. */
  hostKey: `${GROUP}/host-key`,
  /** On a Host: the objects come from a backup, and no administrator has settled the host yet. */
  restored: `${GROUP}/restored`,
} as const;

export const FINALIZERS = {
  virtualMachine: `${GROUP}/virtual-machine`,
  volume: `${GROUP}/volume`,
  snapshot: `${GROUP}/snapshot`,
  pool: `${GROUP}/pool`,
  image: `${GROUP}/image`,
  network: `${GROUP}/network`,
  microVM: `${GROUP}/microvm`,
  hostProcess: `${GROUP}/host-process`,
  disk: `${GROUP}/disk`,
  cluster: `${GROUP}/cluster`,
  nodeClaim: `${GROUP}/node-claim`,
  rental: `${GROUP}/rental`,
  offer: `${GROUP}/offer`,
  provider: `${GROUP}/provider`,
  secretAccess: `${GROUP}/secret-access`,
} as const;

/** The entries of a VM's SSH Secret. A run's copy lacks the client's private key. */
export const SSH_SECRET = {
  hostKey: "host-key",
  hostPublicKey: "host-key.pub",
  clientKey: "client-key",
  clientPublicKey: "client-key.pub",
} as const;

/** What a run's Secret holds beside the SSH keys. Each is absent if the VM has none. */
export const RUN_SECRET = {
  authorizedKeys: "authorized-keys",
  userData: "user-data",
  /** JSON. */
  entrypoint: "entrypoint",
} as const;

export const DOCKER_CONFIG = ".dockerconfigjson";

export function hostNamespace(host: string): string {
  return `host-${host}`;
}

export function hostOf({ metadata }: KubeObject): string {
  return metadata.namespace?.slice(hostNamespace("").length) ?? "";
}

/** The name in an agent's serving certificate. It is never looked up. */
export function agentServerName(host: string): string {
  return `${host}.agent.${GROUP}`;
}

/** A fixed-length stand-in for a UID in the names of files, units and objects. */
export function shortID(uid: string, length = 12): string {
  return createHash("sha256").update(uid).digest("hex").slice(0, length);
}

/** A name for something made for `parent`: readable, unique, and short enough to be a label's value. */
export function childName(parent: { metadata: { name: string; uid: string } }, suffix: string): string {
  const stem = parent.metadata.name.slice(0, 40).replace(/[.-]+$/, "");
  return `${stem}-${shortID(parent.metadata.uid, 10)}-${suffix}`;
}

/** Owner references can't cross namespaces, so a child names its parent by these instead. */
export function parentLink(parent: KubeObject): {
  labels: Record<string, string>;
  annotations: Record<string, string>;
} {
  return {
    labels: { [LABELS.parent]: parent.metadata.uid },
    annotations: { [ANNOTATIONS.parent]: keyText(keyOf(parent)) },
  };
}

export function parentOf(child: KubeObject): { key: Key; uid: string } | undefined {
  const uid = child.metadata.labels?.[LABELS.parent];
  const key = child.metadata.annotations?.[ANNOTATIONS.parent];
  return uid && key ? { key: parseKey(key), uid } : undefined;
}

export function childrenOf(parent: KubeObject): Record<string, string> {
  return { [LABELS.parent]: parent.metadata.uid };
}

/** The name of the Disk for a Volume, Snapshot, MachineImage or Cluster. One that is made again finds the same bytes by it. */
export function diskName(owner: KubeObject): string {
  return childName(owner, "disk");
}

export function sshSecretName(vm: { metadata: { name: string; uid: string } }): string {
  return childName(vm, "ssh");
}

/** The VirtualMachine whose root a Disk is. */
export function machineOf(disk: KubeObject): { key: Key; uid: string } | undefined {
  const text = disk.metadata.annotations?.[ANNOTATIONS.virtualMachine];
  return text ? { key: parseKey(text), uid: text.slice(text.lastIndexOf("/") + 1) } : undefined;
}

/** Short enough that "hearth:host:<name>" fits a certificate's common name. */
const HOST_NAME = /^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$/;

export function isHostName(name: string): boolean {
  return HOST_NAME.test(name);
}
