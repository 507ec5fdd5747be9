// Types alone come from the schema files, so that using a kind does not load zod.

import type { Grantee } from "./manifests/rbac.ts";
import { API_VERSION, type Condition, type Kind, type KubeObject } from "./meta.ts";
import type { BackupSchedule } from "./v1alpha1/backup-schedule.ts";
import type { Catalog } from "./v1alpha1/catalog.ts";
import type { Cluster } from "./v1alpha1/cluster.ts";
import type { Credential } from "./v1alpha1/credential.ts";
import type { Disk } from "./v1alpha1/disk.ts";
import type { Host } from "./v1alpha1/host.ts";
import type { HostProcess } from "./v1alpha1/host-process.ts";
import type { MachineImage } from "./v1alpha1/machine-image.ts";
import type { MicroVM } from "./v1alpha1/microvm.ts";
import type { Migration } from "./v1alpha1/migration.ts";
import type { Network } from "./v1alpha1/network.ts";
import type { NodeClaim } from "./v1alpha1/node-claim.ts";
import type { Offer } from "./v1alpha1/offer.ts";
import type { Pool } from "./v1alpha1/pool.ts";
import type { Provider } from "./v1alpha1/provider.ts";
import type { Rental } from "./v1alpha1/rental.ts";
import type { SharedFolder } from "./v1alpha1/shared-folder.ts";
import type { Snapshot } from "./v1alpha1/snapshot.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";
import type { Volume } from "./v1alpha1/volume.ts";

export interface Secret extends KubeObject {
  type?: string;
  /** Values are base64. */
  data?: Record<string, string>;
}

export interface RoleBinding extends KubeObject {
  roleRef?: { name: string };
  subjects?: Grantee[];
}

export interface Lease extends KubeObject {
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

/** The amounts are Kubernetes quantities, by the resource's name. */
export interface ResourceQuota extends KubeObject {
  spec?: { hard?: Record<string, string>; scopes?: string[]; scopeSelector?: object };
  /** Kubernetes counts its own pods and claims here, and nothing of hearth's. */
  status?: { used?: Record<string, string> };
}

export interface SigningRequest extends KubeObject {
  /** The server sets `username` and `groups` to the caller's. */
  spec: { request: string; signerName: string; usages: string[]; username?: string; groups?: string[] };
  status?: { conditions?: Condition[]; certificate?: string };
}

export interface Event extends KubeObject {
  involvedObject: { apiVersion: string; kind: string; namespace?: string; name: string; uid: string };
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  source: { component: string };
  firstTimestamp: string;
  lastTimestamp: string;
  count: number;
}

export function kind<T extends KubeObject>(
  name: string,
  plural: string,
  namespaced: boolean,
  apiVersion = API_VERSION,
): Kind<T> {
  return { apiVersion, kind: name, plural, namespaced };
}

export const VirtualMachines = kind<VirtualMachine>("VirtualMachine", "virtualmachines", true);
export const Volumes = kind<Volume>("Volume", "volumes", true);
export const Credentials = kind<Credential>("Credential", "credentials", true);
export const Migrations = kind<Migration>("Migration", "migrations", true);
export const Snapshots = kind<Snapshot>("Snapshot", "snapshots", true);
export const Pools = kind<Pool>("Pool", "pools", true);
export const Catalogs = kind<Catalog>("Catalog", "catalogs", true);
export const MicroVMs = kind<MicroVM>("MicroVM", "microvms", true);
export const HostProcesses = kind<HostProcess>("HostProcess", "hostprocesses", true);
export const Disks = kind<Disk>("Disk", "disks", true);
export const Hosts = kind<Host>("Host", "hosts", false);
export const Networks = kind<Network>("Network", "networks", false);
export const SharedFolders = kind<SharedFolder>("SharedFolder", "sharedfolders", false);
export const MachineImages = kind<MachineImage>("MachineImage", "machineimages", false);
export const Clusters = kind<Cluster>("Cluster", "clusters", true);
export const NodeClaims = kind<NodeClaim>("NodeClaim", "nodeclaims", true);
export const Rentals = kind<Rental>("Rental", "rentals", true);
export const Providers = kind<Provider>("Provider", "providers", false);
export const BackupSchedules = kind<BackupSchedule>("BackupSchedule", "backupschedules", false);
export const Offers = kind<Offer>("Offer", "offers", false);

export const Secrets = kind<Secret>("Secret", "secrets", true, "v1");
export const ResourceQuotas = kind<ResourceQuota>("ResourceQuota", "resourcequotas", true, "v1");
export const Events = kind<Event>("Event", "events", true, "v1");
export const Namespaces = kind<KubeObject>("Namespace", "namespaces", false, "v1");
export const ServiceAccounts = kind<KubeObject>("ServiceAccount", "serviceaccounts", true, "v1");
export const ClusterRoles = kind<KubeObject>("ClusterRole", "clusterroles", false, "rbac.authorization.k8s.io/v1");
export const RoleBindings = kind<RoleBinding>("RoleBinding", "rolebindings", true, "rbac.authorization.k8s.io/v1");
export const PolicyBindings = kind<KubeObject>(
  "ValidatingAdmissionPolicyBinding",
  "validatingadmissionpolicybindings",
  false,
  "admissionregistration.k8s.io/v1",
);
export const Leases = kind<Lease>("Lease", "leases", true, "coordination.k8s.io/v1");
export const SigningRequests = kind<SigningRequest>(
  "CertificateSigningRequest",
  "certificatesigningrequests",
  false,
  "certificates.k8s.io/v1",
);

/** A Secret's `data`, from text. */
export function secretData(entries: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(entries).map(([name, text]) => [name, Buffer.from(text).toString("base64")]),
  );
}

export function secretBytes(secret: Secret, entry: string): Buffer {
  const value = secret.data?.[entry];
  if (value === undefined) throw new Error(`Secret "${secret.metadata.name}" has no entry "${entry}"`);
  return Buffer.from(value, "base64");
}
