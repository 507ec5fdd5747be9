// Why an action can't work on an object now. Each function returns undefined if it can.

import { migrationUnderWay } from "../../../api/active-migration.ts";
import { attachedVolumes } from "../../../api/attached-volumes.ts";
import { isDeleting, isReady } from "../../../api/meta.ts";
import { isPinned } from "../../../api/pinned-volume.ts";
import { rollbackUnderWay } from "../../../api/rollback.ts";
import { sharesFolders } from "../../../api/shares-folders.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { Snapshot } from "../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { isAtRest } from "../../vm-state.ts";
import { whyUnusable } from "./choices.ts";
import type { World } from "./world.ts";

type Reason = string | undefined;

const NOT_RUNNING = "it is not running";
const PAUSED = "it is paused; resume it first";
const NO_DISK = "it has no disk yet";
const HAS_FOLDERS = "it shares a host's folder, so its memory can't be saved";

export function isPaused({ spec, status }: VirtualMachine): boolean {
  return spec.action === "pause" || status?.phase === "Paused";
}

/** Where it runs, or else where it last did. */
export function hostNameOf({ status }: VirtualMachine): string | undefined {
  return status?.hostName ?? status?.agent?.hostName;
}

export function whyNoStart(vm: VirtualMachine): Reason {
  if (isAtRest(vm)) return undefined;
  return isPaused(vm) ? "it is paused; resume it instead" : "it has been started already";
}

export function whyNoStop({ spec }: VirtualMachine): Reason {
  return spec.action === "stop" ? "it has been stopped already" : undefined;
}

export function whyNoRestart(vm: VirtualMachine): Reason {
  return isAtRest(vm) ? `${NOT_RUNNING}; start it instead` : undefined;
}

export function whyNoPause(vm: VirtualMachine): Reason {
  if (vm.spec.action === "pause") return "it is paused already";
  if (isAtRest(vm) || !vm.status?.run || vm.status.phase === "Pending") return NOT_RUNNING;
  return sharesFolders(vm) ? HAS_FOLDERS : whyBusy(vm);
}

export function whyNoResume(vm: VirtualMachine): Reason {
  return isPaused(vm) ? undefined : "it is not paused";
}

/** Of its disks alone. */
export function whyNoSnapshot(vm: VirtualMachine): Reason {
  if (!vm.status?.rootVolume) return NO_DISK;
  if (isPaused(vm)) return PAUSED;
  return whyBusy(vm) ?? (isAtRest(vm) || isReady(vm) ? undefined : "it is not Ready");
}

export function whyNoMemorySnapshot(vm: VirtualMachine): Reason {
  if (isAtRest(vm)) return NOT_RUNNING;
  return sharesFolders(vm) ? HAS_FOLDERS : undefined;
}

export function whyNoFork(vm: VirtualMachine, world: World): Reason {
  const instead = "take a Snapshot, and fork that";
  const noSnapshot = whyNoSnapshot(vm);
  if (noSnapshot) return noSnapshot;
  const noMemory = whyNoMemorySnapshot(vm);
  if (noMemory) return `${noMemory}; ${instead}`;
  const boot = world.find("Volume", vm.metadata.namespace, vm.status?.rootVolume?.name)?.status?.image?.boot;
  if (boot && boot !== "kit") return `it boots its own kernel, so a copy can't take a new identity; ${instead}`;
  if (world.find("Network", undefined, vm.spec.network)?.spec.bridge)
    return `it has its address from a LAN, so a copy can't take a new identity; ${instead}`;
  return undefined;
}

export function whyNoMigration(vm: VirtualMachine, world: World): Reason {
  if (sharesFolders(vm)) return "it shares a folder of its host, so it must stay there";
  if (!vm.status?.rootVolume) return NO_DISK;
  if (isPaused(vm)) return PAUSED;
  const volumes = dataVolumes(vm, world);
  const pinned = volumes.find(isPinned);
  if (pinned) return `its Volume "${pinned.metadata.name}" is tied to host "${pinned.spec.hostName}"`;
  if (isAtRest(vm) && vm.spec.root.driver !== "local" && volumes.every(({ spec }) => spec.driver !== "local"))
    return "it is not running, and its disks are on shared storage, so there is nothing to move";
  const hasTarget = !world.knows("Host") || world.list("Host").some((host) => !whyNotTarget(host, [vm]));
  return hasTarget ? whyBusy(vm) : "there is no other host that takes VMs";
}

/** A few words to show beside the host's name. */
export function whyNotTarget(host: Host, vms: VirtualMachine[]): Reason {
  return vms.every((vm) => hostNameOf(vm) === host.metadata.name) ? "there already" : whyUnusable(host, {});
}

/** Those that were taken of an earlier VM of its name are left out. */
export function isSnapshotOf({ metadata, spec }: Snapshot, vm: VirtualMachine): boolean {
  const isNamed = metadata.namespace === vm.metadata.namespace && spec.virtualMachine === vm.metadata.name;
  return isNamed && metadata.creationTimestamp >= vm.metadata.creationTimestamp;
}

export function whyUnready(snapshot: Snapshot): Reason {
  if (isDeleting(snapshot)) return "it is being deleted";
  if (snapshot.status?.phase === "Failed") return "it has failed";
  return isReady(snapshot) ? undefined : "it has not been saved yet";
}

export function whyNoRollback(vm: VirtualMachine, world: World): Reason {
  const hasOne = world.list("Snapshot").some((snapshot) => isSnapshotOf(snapshot, vm) && !whyUnready(snapshot));
  return hasOne || !world.knows("Snapshot") ? whyBusy(vm) : "it has no Snapshot to go back to";
}

export function whyNoRollbackTo(snapshot: Snapshot, world: World): Reason {
  const vm = world.find("VirtualMachine", snapshot.metadata.namespace, snapshot.spec.virtualMachine);
  if (!vm || isDeleting(vm) || !isSnapshotOf(snapshot, vm)) return "its VM is gone; fork it instead";
  return whyUnready(snapshot) ?? (whyBusy(vm) && "its VM is being moved or rolled back");
}

function whyBusy(vm: VirtualMachine): Reason {
  if (migrationUnderWay(vm)) return "it is moving to another host";
  return rollbackUnderWay(vm) && "it is being rolled back";
}

function dataVolumes(vm: VirtualMachine, world: World): Volume[] {
  return attachedVolumes(vm).flatMap((name) => world.find("Volume", vm.metadata.namespace, name) ?? []);
}
