import { Hearth } from "./hearth.ts";
import { type ConnectOptions, openSession } from "./session.ts";

export type { AllowEntry } from "../api/allow-list.ts";
export {
  BackupSchedules,
  Catalogs,
  Clusters,
  Credentials,
  Disks,
  HostProcesses,
  Hosts,
  MachineImages,
  MicroVMs,
  Migrations,
  Networks,
  NodeClaims,
  Offers,
  Pools,
  Providers,
  Rentals,
  ResourceQuotas,
  SharedFolders,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../api/kinds.ts";
export type { Catalog } from "../api/v1alpha1/catalog.ts";
export type { Cluster, ClusterSpec } from "../api/v1alpha1/cluster.ts";
export type { Credential } from "../api/v1alpha1/credential.ts";
export type { ExitCodes } from "../api/v1alpha1/guest.ts";
export type { Host } from "../api/v1alpha1/host.ts";
export type { HostProcess } from "../api/v1alpha1/host-process.ts";
export type { MachineImage, MachineImageSpec } from "../api/v1alpha1/machine-image.ts";
export type { MicroVM } from "../api/v1alpha1/microvm.ts";
export type { Migration } from "../api/v1alpha1/migration.ts";
export type { Network } from "../api/v1alpha1/network.ts";
export type { Pool, PoolSpec } from "../api/v1alpha1/pool.ts";
export type { SharedFolder } from "../api/v1alpha1/shared-folder.ts";
export type { Snapshot } from "../api/v1alpha1/snapshot.ts";
export type { VirtualMachine, VirtualMachineSpec } from "../api/v1alpha1/virtual-machine.ts";
export type { Volume } from "../api/v1alpha1/volume.ts";
export { ApiError } from "../kube/client/api.ts";
export { GuestError } from "../protocol/guest/messages.ts";
export type { Denial, Usage } from "../protocol/streams.ts";
export type { QuotaUse } from "./allowance.ts";
export type { CommandOptions, ExecOptions, ExecResult, GuestProcess, SpawnOptions, TerminalSize } from "./command.ts";
export type { SpecChanges, SpecEdit } from "./edits.ts";
export { type ErrorCode, HearthError } from "./errors.ts";
export type { ForkOptions } from "./forks.ts";
export type { FileOptions, FileStats, WriteOptions } from "./guest/files.ts";
export type { Forwarding, PortForward } from "./guest/forward.ts";
export type { ProcessInfo } from "./guest/processes.ts";
export type { AttachOptions } from "./guest/terminal.ts";
export type { WatchEvent, Watcher } from "./guest/watch.ts";
export type { CreateOptions, Hearth } from "./hearth.ts";
export type { NetworkPolicy, WaitOptions } from "./lifecycle.ts";
export type { TransferOptions } from "./transfer.ts";
export type { LogOptions, Vm } from "./vm.ts";
export type { VolumeOptions } from "./volumes.ts";
export type { ConnectOptions };

/** Opens a client for the installation in HEARTH_HOME, or for the one that `kubeconfig` names. */
export async function connect(options: ConnectOptions = {}): Promise<Hearth> {
  return new Hearth(await openSession(options));
}
