import { Hearth } from "./hearth.ts";
import { type ConnectOptions, openSession } from "./session.ts";

export type { Cluster, ClusterSpec } from "../api/cluster.ts";
export type { Credential } from "../api/credential.ts";
export type { Host } from "../api/host.ts";
export type { HostProcess } from "../api/host-process.ts";
export {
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
  Providers,
  Rentals,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../api/kinds.ts";
export type { MachineImage, MachineImageSpec } from "../api/machine-image.ts";
export type { MicroVM } from "../api/microvm.ts";
export type { Migration } from "../api/migration.ts";
export type { Network } from "../api/network.ts";
export type { Snapshot } from "../api/snapshot.ts";
export type { Usage } from "../api/streams.ts";
export type { VirtualMachine, VirtualMachineSpec } from "../api/virtual-machine.ts";
export type { Volume } from "../api/volume.ts";
export { ApiError } from "../kube/api.ts";
export type { ExecOptions, ExecResult, GuestProcess, SpawnOptions } from "./command.ts";
export type { ForkOptions } from "./forks.ts";
export type { CreateOptions, Hearth } from "./hearth.ts";
export type { WaitOptions } from "./lifecycle.ts";
export type { TransferOptions } from "./transfer.ts";
export type { LogOptions, PortForward, Vm } from "./vm.ts";
export type { ConnectOptions };

/** Opens a client for the installation in HEARTH_HOME, or for the one that `kubeconfig` names. */
export async function connect(options: ConnectOptions = {}): Promise<Hearth> {
  return new Hearth(await openSession(options));
}
