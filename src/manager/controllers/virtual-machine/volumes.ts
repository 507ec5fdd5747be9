// The data Volumes of a VirtualMachine.

import { migrationUnderWay } from "../../../api/active-migration.ts";
import { aliasOf, nameInGuest } from "../../../api/attached-volumes.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { hasEnded } from "../../../api/health.ts";
import { VirtualMachines } from "../../../api/kinds.ts";
import { conditionOf, controllerOf, isCurrent, isDeleting, isReady } from "../../../api/meta.ts";
import { diskName, shortID } from "../../../api/names.ts";
import type { MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { wholeMebibytes } from "../../../system/quantity.ts";
import { claimOn } from "../volume/claim.ts";
import type { VMAction } from "./decision.ts";
import type { ObservedVM } from "./observe.ts";
import { unmadeVolumes } from "./origin.ts";

const IN_USE = "VolumeInUse";
/** A VM gives these as its own reason, when it waits for a Volume that has one. */
const PASSED_ON = ["LonghornNotSetUp", "CopyingSnapshot", "OverQuota"] as const;
const LONGEST_SERIAL = 20;
/** The guest finds its own disks by these. */
const RESERVED_SERIALS = ["root", "settings"];

export type VolumesInput = Pick<ObservedVM, "vm" | "root" | "volumes" | "openIn" | "origin">;
export type ReleaseInput = Pick<ObservedVM, "vm" | "microVM" | "otherRuns" | "fencedOff" | "claimed">;

/** Why the VM can't claim all of its Volumes, if it can't. */
export function volumeBlocker(input: VolumesInput): Blocker | undefined {
  const { vm, volumes, openIn } = input;
  const unmade = unmadeVolumes(input).map(({ name }) => name);
  for (const name of vm.spec.volumes ?? []) {
    if (unmade.includes(name)) continue;
    const volume = volumes.find(({ metadata }) => metadata.name === name);
    if (!volume || isGoing(volume)) {
      return {
        reason: "VolumeNotFound",
        message: `Volume "${name}" ${volume ? "is being deleted" : "does not exist"}`,
      };
    }
    const owner = controllerOf(volume, VirtualMachines);
    if (owner && !aliasOf(volume))
      return { reason: IN_USE, message: `Volume "${name}" is the root disk of VM "${owner.name}"` };
    if (owner && owner.uid !== vm.metadata.uid)
      return { reason: IN_USE, message: `Volume "${name}" is a part of VM "${owner.name}"` };
    const claim = claimOn(volume);
    const user = claim && claim.uid !== vm.metadata.uid ? claim.name : openIn[name];
    if (user) {
      return {
        reason: IN_USE,
        message: `Volume "${name}" is in use by VM "${user}"; stop that VM to free it, or detach it there`,
      };
    }
  }
  return undefined;
}

/** A Volume that was deleted while a VM named it stays Ready, and can still be used. */
function isGoing(volume: Volume): boolean {
  return isDeleting(volume) && volume.status?.phase !== "Ready";
}

/** Why one of its Volumes will not be ready until someone steps in. */
export function failedVolume({ root, volumes }: VolumesInput): Blocker | undefined {
  const failed = [...(root ? [root] : []), ...volumes].find(
    (volume) =>
      volume.status?.phase === "Failed" ||
      conditionOf(volume.status, "Ready")?.reason === "LonghornNotSetUp" ||
      isOverQuota(volume),
  );
  return failed && waitingFor(failed);
}

function isOverQuota(volume: Volume): boolean {
  return isCurrent(volume) && conditionOf(volume.status, "Provisioned")?.reason === "OverQuota";
}

/** Also counts a Volume that its host could not create or grow, and is trying again. */
export function stuckVolume(observed: VolumesInput): Blocker | undefined {
  const { root, volumes } = observed;
  const retried = [...(root ? [root] : []), ...volumes].find(
    (volume) => conditionOf(volume.status, "Provisioned")?.status === "False" && isCurrent(volume),
  );
  return failedVolume(observed) ?? (retried && waitingFor(retried));
}

export function unreadyVolume({ root, volumes }: VolumesInput): Blocker | undefined {
  // A run normally waits for its root on the host, which saves a round trip. A shared root is awaited here, because the
  // run's spec needs its endpoint.
  const awaited = root?.spec.driver === "longhorn" && !isReady(root);
  const copying = ["CopyingImage", "CopyingSnapshot"].includes(conditionOf(root?.status, "Ready")?.reason ?? "");
  const volume = awaited || copying ? root : volumes.find((candidate) => !isReady(candidate));
  return volume && waitingFor(volume);
}

function waitingFor(volume: Volume): Blocker {
  const why = volume.status?.message ? `: ${volume.status.message}` : "";
  const reason = isOverQuota(volume) ? "OverQuota" : conditionOf(volume.status, "Ready")?.reason;
  return {
    reason: PASSED_ON.find((each) => each === reason) ?? "VolumeNotReady",
    message: `waiting for Volume "${volume.metadata.name}"${why}`,
  };
}

/** In the order of their names, so that of two VMs that want the same Volumes, one gets them all. */
export function claimVolumes(volumes: Volume[], hostName: string): VMAction[] {
  return volumes
    .filter((volume) => !claimOn(volume))
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map((volume) => ({ do: "claimVolume", volume, hostName }));
}

/** A claim lasts while a VMM may have the Volume open, and from one run to the next of a VM that should run. */
export function releaseVolumes(observed: ReleaseInput, decided: VirtualMachineStatus): VMAction[] {
  const { vm, microVM, otherRuns, claimed } = observed;
  if (otherRuns.length > 0 || migrationUnderWay({ ...vm, status: decided })) return [];
  const open =
    microVM && !observed.fencedOff.includes(microVM) && !hasEnded(microVM) ? (vm.status?.run?.volumes ?? []) : [];
  const atRest = decided.phase === "Stopped" || decided.phase === "Error" || vm.spec.action === "stop";
  // A VM that waits for another VM's Volume holds no claims, or two VMs could wait for each other.
  const waits = conditionOf(decided, "Ready")?.reason === IN_USE;
  const isRolledBack = decided.rollback?.phase === "Restoring";
  const wanted = (atRest && !isRolledBack) || waits || isDeleting(vm) ? [] : (vm.spec.volumes ?? []);
  const kept = (volume: Volume): boolean =>
    open.includes(volume.metadata.name) || (wanted.includes(volume.metadata.name) && !isGoing(volume));
  return claimed.filter((volume) => !kept(volume)).map((volume) => ({ do: "releaseVolume", volume }));
}

export function dataDisk(volume: Volume): MicroVMSpec["disks"][number] {
  const name = nameInGuest(volume);
  const fits = name.length <= LONGEST_SERIAL && !RESERVED_SERIALS.includes(name);
  const serial = fits ? name : `${name.slice(0, 11)}-${shortID(name, 8)}`;
  return { ...diskOf(volume, serial), volume: volume.metadata.name, alias: aliasOf(volume) };
}

export function diskOf(volume: Volume, serial: string): MicroVMSpec["disks"][number] {
  const { endpoint, node } = volume.status?.longhorn ?? {};
  return { name: diskName(volume), serial, sizeBytes: wholeMebibytes(volume.spec.size), endpoint, node };
}

/** Volumes on shared storage follow the VM that has claimed them. */
export function fetchSharedVolumes({ root, volumes }: VolumesInput, hostName: string): VMAction[] {
  return [...(root ? [root] : []), ...volumes.filter(claimOn)]
    .filter(({ spec, status }) => spec.driver !== "local" && status?.hostName !== hostName)
    .map((volume) => ({ do: "handVolume", volume, hostName }));
}
