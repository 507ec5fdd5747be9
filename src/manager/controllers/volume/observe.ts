import { migrationUnderWay } from "../../../api/active-migration.ts";
import { neededVolumes } from "../../../api/attached-volumes.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { isPausedPeer, isRestored, isUnreachable } from "../../../api/health.ts";
import { Disks, VirtualMachines } from "../../../api/kinds.ts";
import { beside, controllerOf, isDeleting, isReady, keyFor, keyOf, keyText } from "../../../api/meta.ts";
import { childrenOf, diskName, hostNamespace, hostOf, parentOf } from "../../../api/names.ts";
import type { Disk, DiskVolume } from "../../../api/v1alpha1/disk.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { byDiskName, byParentUID } from "../../indexes.ts";
import type { QuotaCheck } from "../../quotas.ts";
import { usableImage } from "../machine-image/usable.ts";
import { contentOf, usableSnapshot } from "../snapshot/usable.ts";
import { claimOn } from "./claim.ts";
import type { Longhorn, ObservedLonghorn } from "./longhorn/client.ts";

export interface ObservedVolume {
  volume: Volume;
  /** The host that has, or will have, the Volume's data. */
  hostName?: string;
  hostExists: boolean;
  /** The image that the Volume starts from, or why that is not known yet. */
  image?: ImageContent | Blocker;
  /** If the Disk is absent, a live read has confirmed that. */
  disk?: Disk;
  /** The Volume's Disks on other hosts, except the copies of an active migration, which a live read rules out. */
  leftovers: Disk[];
  /** A leftover Disk whose host is reachable, and so can still say whether a guest has it open. */
  answerable?: Disk;
  /** The progress of copying the image or Snapshot to the Volume's host. */
  copying?: string;
  holder?: string;
  /**
   * The VMs that name the Volume or have it as their root, except those being deleted. Confirmed live during deletion.
   */
  namedBy: string[];
  /** The Volume is being deleted, and no VM still needs its data. */
  isGoing: boolean;
  /** The VM that claimed the Volume is gone, and so are that VM's runs. */
  abandoned: boolean;
  /** Observed only if the Volume's driver is Longhorn. */
  longhorn?: ObservedLonghorn | Blocker;
  /** The endpoints that are known to fenced hosts, and through which those hosts might still write the Volume. */
  barred: NonNullable<DiskVolume["remote"]>[];
  hostFenced: boolean;
  overQuota: QuotaCheck;
}

export function createVolumeObserver(
  context: ManagerContext,
  longhorn: Longhorn,
): (volume: Volume) => Promise<ObservedVolume> {
  const { api, disks, hosts, images, microVMs, vms } = context;
  const runsOf = microVMs.index(byParentUID);
  const runsWith = microVMs.index(byDiskName);
  const disksOf = disks.index((disk) => [disk.spec.volume && parentOf(disk)?.uid]);
  const isFenced = (name = ""): boolean => hosts.get(keyFor(name))?.spec.fence === "Storage";

  /** A root, or a fork's copy of a Volume, is held for as long as its VM is, so that deleting the Volume alone can't cost the VM its data. */
  async function holderOf(volume: Volume): Promise<string | undefined> {
    const owner = controllerOf(volume, VirtualMachines);
    const vm = owner && (await getConfirmed(api, vms, beside(volume, owner.name)));
    return vm && vm.metadata.uid === owner?.uid && !isDeleting(vm) ? owner.name : undefined;
  }

  const naming = vms.index((vm) => (isDeleting(vm) ? [] : neededVolumes(vm).map((name) => keyText(beside(vm, name)))));

  async function namersOf(volume: Volume): Promise<string[]> {
    const { workspace, metadata } = volume;
    const cached = naming(keyText(keyOf(volume)));
    const isLastLook = isDeleting(volume) && cached.length === 0 && !controllerOf(volume, VirtualMachines);
    const known = isLastLook
      ? (await api.list(VirtualMachines, { workspace, namespace: metadata.namespace })).items
      : cached;
    return known
      .flatMap((vm) => (!isDeleting(vm) && neededVolumes(vm).includes(metadata.name) ? vm.metadata.name : []))
      .sort();
  }

  async function isAbandoned(volume: Volume): Promise<boolean> {
    const claim = claimOn(volume);
    if (!claim || runsOf.count(claim.uid) > 0) return false;
    const key = beside(volume, claim.name);
    return (
      vms.get(key)?.metadata.uid !== claim.uid && (await api.get(VirtualMachines, key))?.metadata.uid !== claim.uid
    );
  }

  function copyingFor({ spec, status }: Volume, hostName: string | undefined): string | undefined {
    const image = spec.image ? images.get(keyFor(spec.image)) : undefined;
    if (!image || !hostName || hostName === image.status?.hostName || status?.sizeBytes !== undefined) return undefined;
    const copy = disks.get(keyFor(diskName(image), hostNamespace(hostName)));
    const importedOn = image.status?.hostName;
    if (!copy && !(importedOn && hosts.get(keyFor(importedOn)))) {
      return `image "${spec.image}": the host that imported it is gone; unless another has a copy, import it again`;
    }
    return isReady(copy)
      ? undefined
      : `image "${spec.image}": ${copy?.status?.message ?? `copying it to host "${hostName}"`}`;
  }

  function copyingSnapshotFor(volume: Volume, hostName: string | undefined): string | undefined {
    const name = volume.spec.snapshot ?? "";
    const { source, copies } = context.snapshots.get(beside(volume, name))?.status ?? {};
    if (!source || hostName === source.hostName || volume.status?.sizeBytes !== undefined) return undefined;
    const copy = copies?.find((each) => each.hostName === hostName);
    return copy?.ready ? undefined : `Snapshot "${name}": ${copy?.message ?? `copying it to host "${hostName}"`}`;
  }

  /** A Disk that is merely left over is ignored, or fencing its host would take the volume from a guest elsewhere. */
  function barredFor(volume: Volume, all: Disk[]): ObservedVolume["barred"] {
    const name = diskName(volume);
    const runs = runsWith(name).filter((run) => isFenced(hostOf(run)) && !isPausedPeer(run));
    const mayWrite = (disk: Disk): boolean =>
      hostOf(disk) === volume.status?.hostName || volume.status?.sizeBytes === undefined;
    return [
      ...runs
        .flatMap(({ spec }) => spec.disks)
        .flatMap(({ endpoint, node, ...disk }) => (disk.name === name && endpoint && node ? [{ endpoint, node }] : [])),
      ...all.flatMap((disk) => (isFenced(hostOf(disk)) && mayWrite(disk) && disk.spec.volume?.remote) || []),
    ];
  }

  async function isLeftOver(volume: Volume, disk: Disk, isGoing: boolean): Promise<boolean> {
    const { arrival } = disk.spec.volume ?? {};
    const home = volume.status?.hostName;
    if (hostOf(disk) === home) return false;
    if (isGoing || isDeleting(disk)) return true;
    // After a restore nothing counts as left over, since a migration may have finished after the backup.
    if ([home, hostOf(disk)].some((name) => name && isRestored(hosts.get(keyFor(name))))) return false;
    return (
      !arrival || migrationUnderWay(await api.get(VirtualMachines, beside(volume, arrival.vm)))?.name !== arrival.move
    );
  }

  /**
   * Lists the Volume's Disks live. A list across all namespaces makes the server read every Disk, so it is skipped
   * where possible: only a migration copies a local root, and a VM that is being deleted begins none.
   */
  async function liveDisks(volume: Volume): Promise<Disk[]> {
    const owner = controllerOf(volume, VirtualMachines);
    const vm = owner && vms.withUID(owner.uid);
    const stayed = volume.spec.driver === "local" && vm && isDeleting(vm) && !vm.status?.move;
    if (stayed && disksOf.count(volume.metadata.uid) === 0) return [];
    return (await api.list(Disks, { labels: childrenOf(volume) })).items;
  }

  return async (volume) => {
    const { spec, status } = volume;
    const claim = claimOn(volume);
    const [onlyHost] = hosts.size === 1 ? hosts.list() : [];
    const shared = spec.driver !== "local";
    const snapshot = spec.snapshot && !status?.image ? await usableSnapshot(context, spec.snapshot, volume) : undefined;
    const hostName =
      status?.hostName ??
      (snapshot && !isBlocker(snapshot) ? (spec.hostName ?? snapshot.hostName) : undefined) ??
      (shared ? undefined : (spec.hostName ?? claim?.hostName ?? onlyHost?.metadata.name));
    const image =
      status?.image ??
      (snapshot && contentOf(snapshot, spec.snapshotVolume)) ??
      (spec.image ? await usableImage(context, spec.image, volume) : undefined);
    const disk = status?.hostName
      ? await getConfirmed(api, disks, keyFor(diskName(volume), hostNamespace(status.hostName)))
      : undefined;
    const owner = await holderOf(volume);
    // No VM can attach another's root, so naming one keeps nothing.
    const namedBy = controllerOf(volume, VirtualMachines) ? (owner ? [owner] : []) : await namersOf(volume);
    const hasData = disk ? !isDeleting(disk) : shared && isReady(volume);
    const isGoing = isDeleting(volume) && !(namedBy.length > 0 && hasData);
    // Before the finalizer is removed, confirm with a live read that no Disk is left.
    const all = isDeleting(volume) && !disk ? await liveDisks(volume) : disksOf(volume.metadata.uid);
    const leftOver = await Promise.all(all.map((each) => isLeftOver(volume, each, isGoing)));
    const leftovers = all.filter((_, index) => leftOver[index]);
    return {
      volume,
      hostName,
      image,
      disk,
      leftovers,
      answerable: leftovers.find((each) => !isUnreachable(hosts.get(keyFor(hostOf(each))))),
      holder: owner ?? claim?.name,
      namedBy,
      isGoing,
      hostExists: hostName !== undefined && (await getConfirmed(api, hosts, keyFor(hostName))) !== undefined,
      hostFenced: isFenced(hostName),
      copying: volume.spec.snapshot ? copyingSnapshotFor(volume, hostName) : copyingFor(volume, hostName),
      abandoned: await isAbandoned(volume),
      longhorn: shared ? await longhorn.observe(volume) : undefined,
      barred: barredFor(volume, all),
      overQuota: context.quotas.checkFor(volume),
    };
  };
}
