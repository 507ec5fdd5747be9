// What a new Snapshot is to be made from, or why it can't be made yet, or at all.

import { migrationUnderWay } from "../../../api/active-migration.ts";
import { attachedVolumes, nameInGuest } from "../../../api/attached-volumes.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { dataDisks, isChangingHardware, virtioSlotsOf } from "../../../api/live-settings.ts";
import { conditionOf, isCurrent, isDeleting, isReady } from "../../../api/meta.ts";
import { diskName } from "../../../api/names.ts";
import { useOfVolume } from "../../../api/quota.ts";
import { isRestoringDisks } from "../../../api/rollback.ts";
import type { Mount } from "../../../api/v1alpha1/guest.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import type { Snapshot, SnapshotSource } from "../../../api/v1alpha1/snapshot.ts";
import type { InheritedSettings, VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { mayBeIdle } from "../virtual-machine/stages/pause.ts";
import { claimOn } from "../volume/claim.ts";

export const REFUSED = "Refused";

/** All but `snapshot` and `settings` are observed only until the Snapshot has a source. */
export interface SourceInput {
  snapshot: Snapshot;
  /** It is read live. */
  vm?: VirtualMachine;
  root?: Volume;
  /** Those of `volumesToSave` that exist. */
  volumes?: Volume[];
  microVM?: MicroVM;
  /** The host of the root. */
  host?: Host;
  /** The source VM's settings, if they can be known. */
  settings?: InheritedSettings;
}

function isAtRest({ spec, status }: VirtualMachine): boolean {
  return spec.action === "stop" || status?.phase === "Stopped" || status?.phase === "Error";
}

/** A running guest has the Volumes that it started with, whatever the spec says now. */
export function volumesToSave(vm: VirtualMachine): string[] {
  const run = vm.status?.run;
  return run && !isAtRest(vm) ? (run.volumes ?? []) : attachedVolumes(vm);
}

export function sourceOf(input: SourceInput): SnapshotSource | Blocker {
  const { snapshot, vm, root, volumes = [], microVM, host, settings } = input;
  const subject = `VM "${snapshot.spec.virtualMachine}"`;
  const refuse = (why: string): Blocker => ({ reason: REFUSED, message: `${subject} ${why}` });
  const diskOnly = (why: string): Blocker =>
    refuse(`${why}; "hearth snapshot --no-memory", or memory: false, saves only disks`);
  const wait = (what: string): Blocker => ({ reason: "Waiting", message: `waiting for ${subject} to ${what}` });
  if (!vm || isDeleting(vm)) return { reason: "SourceNotFound", message: `${subject} does not exist` };
  if (vm.spec.action === "pause") return refuse(`is paused; run "hearth resume ${vm.metadata.name}" first`);
  if (migrationUnderWay(vm)) return wait("finish moving");
  if (isRestoringDisks(vm)) return wait("be rolled back");
  const atRest = isAtRest(vm);
  if (snapshot.spec.memory && atRest) return diskOnly("is not running");
  if (snapshot.spec.memory && microVM?.spec.folders)
    return diskOnly("shares a host's folder, so its memory can't be saved");
  const { hostName, image } = root?.status ?? {};
  if (!root || !hostName || !image || !isReady(root))
    return atRest ? refuse("has no root disk yet") : wait("have a root disk");
  if (!atRest && !(isReady(vm) && isReady(microVM))) return wait("be Ready");
  if (!atRest && microVM && mayBeIdle(vm, microVM)) return wait("be kept awake");

  if (!atRest && microVM && !hasSettledHardware(vm, microVM)) {
    const { reason, message } = conditionOf(microVM.status, "Applied") ?? {};
    return reason === "Failed" && isCurrent(microVM) && isChangingHardware(microVM)
      ? refuse(`has an edit that can't be applied: ${message}`)
      : wait("have its last edit applied");
  }
  const found = volumesToSave(vm).map((name) => {
    const volume = volumes.find(({ metadata }) => metadata.name === name);
    return { name, volume, omission: whyLeftOut(vm, volume, host) };
  });
  const saved = found.flatMap(({ volume, omission }) => (volume && !omission ? [volume] : []));
  const omissions = found.flatMap(({ name, omission }) => (omission ? `Volume "${name}", which ${omission}` : []));
  const source: SnapshotSource = {
    hostName,
    disk: diskName(root),
    volumes: saved.length > 0 ? saved.map((each) => ({ name: nameInGuest(each), disk: diskName(each) })) : undefined,
    image: vm.spec.image,
    like: { ...image, parent: undefined, recommendedMemory: vm.status?.memory ?? image.recommendedMemory },
    settings: settings && { ...settings, mounts: mountsAmong(settings.mounts, saved) },
    sizeBytes: [root, ...saved].reduce((sum, volume) => sum + useOfVolume(volume).storage, 0),
    warning: omissions.length > 0 ? `the Snapshot lacks ${omissions.join(", and ")}` : undefined,
  };
  if (!snapshot.spec.memory || !microVM) return source;
  if (omissions[0]) return diskOnly(`has ${omissions[0]}, and its memory can't be saved without that`);
  const withGuest = withMachine(source, vm, microVM);
  const isBeyondHost = withGuest.machine?.onlyForRollback && !host?.status?.layeredDisks;
  return isBeyondHost ? diskOnly("is on a host that must be upgraded first") : withGuest;
}

/** A fork gets no shared folder unless it asks for one. */
function mountsAmong(mounts: Mount[] | undefined, volumes: Volume[]): Mount[] | undefined {
  const kept = mounts?.filter((mount) => volumes.some((volume) => nameInGuest(volume) === mount.volume));
  return kept?.length ? kept : undefined;
}

function hasSettledHardware(vm: VirtualMachine, microVM: MicroVM): boolean {
  const attached = microVM.spec.disks.flatMap(({ volume }) => volume ?? []);
  return !isChangingHardware(microVM) && attached.join() === volumesToSave(vm).join();
}

/** As words that follow "which". */
function whyLeftOut(vm: VirtualMachine, volume: Volume | undefined, host: Host | undefined): string | undefined {
  if (!volume) return "does not exist";
  const claim = claimOn(volume);
  if (claim && claim.uid !== vm.metadata.uid) return `is in use by VM "${claim.name}"`;
  if (volume.status?.sizeBytes === undefined || !volume.status.hostName) return "has no data yet";
  if (volume.status.hostName !== host?.metadata.name) return "is on another host";
  return host?.status?.layeredDisks ? undefined : "is on a host that must be upgraded first";
}

function withMachine(source: SnapshotSource, vm: VirtualMachine, microVM: MicroVM): SnapshotSource {
  const { vmm, cpus, memoryBytes, maxCpus, maxMemoryBytes, disks, display, platform, boot, network } = microVM.spec;
  const fixedIdentity =
    boot === "kit" ? network?.bridge && "has its address from a LAN's DHCP" : "boots its own kernel";
  return {
    ...source,
    sizeBytes: (source.sizeBytes ?? 0) + memoryBytes,
    warning:
      fixedIdentity &&
      `the saved guest ${fixedIdentity}, so it can't take a new identity, and forks boot from its disks`,
    machine: {
      microVM: microVM.metadata.name,
      vmm,
      cpus,
      memoryBytes,
      maxCpus,
      maxMemoryBytes,
      virtioSlots: virtioSlotsOf(microVM.spec),
      slots: dataDisks(disks).map(({ slot }) => slot),
      user: microVM.spec.user,
      mounts: microVM.spec.mounts,
      display,
      platform,
      credentials: vm.status?.run?.settings.credentials,
      onlyForRollback: fixedIdentity ? true : undefined,
    },
  };
}
