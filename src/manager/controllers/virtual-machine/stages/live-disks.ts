// The disks that a running guest is to have: Volumes that come and go, and disks that grow.
import type { Blocker } from "../../../../api/blocker.ts";
import { type DataDisk, dataDisks, virtioSlotsOf } from "../../../../api/live-settings.ts";
import { isReady } from "../../../../api/meta.ts";
import { diskName } from "../../../../api/names.ts";
import { useOfVolume } from "../../../../api/quota.ts";
import type { ImageContent } from "../../../../api/v1alpha1/image-content.ts";
import type { MicroVM, RunDisk } from "../../../../api/v1alpha1/microvm.ts";
import type { Run } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { formatBytes, wholeMebibytes } from "../../../../system/quantity.ts";
import { claimOn } from "../../volume/claim.ts";
import type { VMAction } from "../decision.ts";
import { mountBlocker } from "../mounts.ts";
import type { ObservedVM } from "../observe.ts";
import { rootBytesOf } from "../settings.ts";
import { claimVolumes, dataDisk, stuckVolume, unreadyVolume, type VolumesInput, volumeBlocker } from "../volumes.ts";

export type LiveDisksInput = VolumesInput & Pick<ObservedVM, "overQuota">;

export type LiveDisks =
  | { is: "refused"; blocker: Blocker }
  /** `fields` names those of the start settings that this run can follow. */
  | { is: "preparing"; fields: string[]; actions: VMAction[]; message: string }
  | { is: "ready"; fields: string[]; disks: RunDisk[] };

export function decideLiveDisks(input: LiveDisksInput, run: Run, microVM: MicroVM, image: ImageContent): LiveDisks {
  const { vm, root, volumes } = input;
  const [rootDisk] = microVM.spec.disks;
  const present = dataDisks(microVM.spec.disks);
  const diskOf = (volume: Volume): DataDisk | undefined => present.find(({ name }) => name === diskName(volume));
  if (!root || !rootDisk) return { is: "ready", fields: [], disks: microVM.spec.disks };

  // A disk on shared storage changes only at a start.
  const isUnchanged = (volume: Volume): boolean => diskOf(volume)?.sizeBytes === wholeMebibytes(volume.spec.size);
  const followsRoot = root.spec.driver === "local";
  const followsVolumes =
    volumes.every((volume) => volume.spec.driver === "local" || isUnchanged(volume)) &&
    present.every(({ endpoint, volume = "" }) => !endpoint || vm.spec.volumes?.includes(volume));
  const fields = [...(followsRoot ? ["disk"] : []), ...(followsVolumes ? ["volumes"] : [])];

  const added = followsVolumes ? volumes.filter((volume) => !diskOf(volume)) : [];
  const changing = { ...input, root: undefined, volumes: added };
  const rootBytes = followsRoot ? rootBytesOf(input, image) : rootDisk.sizeBytes;
  const growsRoot = rootBytes > wholeMebibytes(root.spec.size);
  const blocker =
    volumeBlocker(input) ??
    mountBlocker(input) ??
    elsewhere(added, run) ??
    stuckVolume({ ...input, volumes: volumes.filter((volume) => !isUnchanged(volume)) }) ??
    (growsRoot ? input.overQuota({ storage: rootBytes - useOfVolume(root).storage }) : undefined);
  if (blocker) return { is: "refused", blocker };

  const actions = claimVolumes(added, run.hostName);
  if (growsRoot) actions.push({ do: "resizeRoot", root, size: formatBytes(rootBytes) });
  const isUnclaimed = added.some((volume) => !claimOn(volume));
  const isUngranted = (volume: Volume): boolean => useOfVolume(volume).storage < wholeMebibytes(volume.spec.size);
  if (growsRoot || isUnclaimed || !added.every(isReady) || [root, ...volumes].some(isUngranted))
    return { is: "preparing", fields, actions, message: unreadyVolume(changing)?.message ?? "preparing its disks" };

  // A growth that the host can't make may be taken back, but never below what the disk has.
  const sized = <Disk extends RunDisk>(disk: Disk, { status }: Volume, bytes: number): Disk => ({
    ...disk,
    sizeBytes: Math.max(bytes, Math.min(disk.sizeBytes, status?.sizeBytes ?? disk.sizeBytes)),
  });
  if (!followsVolumes) return { is: "ready", fields, disks: [sized(rootDisk, root, rootBytes), ...present] };
  const kept = present.flatMap((disk) => {
    const volume = volumes.find((each) => diskName(each) === disk.name);
    return volume ? sized(disk, volume, wholeMebibytes(volume.spec.size)) : [];
  });
  return { is: "ready", fields, disks: [sized(rootDisk, root, rootBytes), ...withSlots(microVM, kept, added)] };
}

function elsewhere(volumes: Volume[], { hostName }: Run): Blocker | undefined {
  const hostOf = ({ spec, status }: Volume): string => status?.hostName ?? spec.hostName ?? hostName;
  const away = volumes.find((volume) => hostOf(volume) !== hostName);
  const message = away && `Volume "${away.metadata.name}" is on host "${hostOf(away)}", and the VM on "${hostName}"`;
  return message ? { reason: "NoSuitableHost", message } : undefined;
}

/** A Volume whose detachment is called off keeps its slot. A new one gets a free slot on SCSI. */
function withSlots({ spec, status }: MicroVM, kept: DataDisk[], added: Volume[]): DataDisk[] {
  const disks = [...kept];
  const inForce = status?.slots ?? {};
  for (const volume of added) {
    const used = disks.map(({ slot }) => slot);
    let slot = inForce[diskName(volume)];
    if (slot === undefined || used.includes(slot)) {
      slot = virtioSlotsOf(spec);
      while ([...used, ...Object.values(inForce)].includes(slot)) slot++;
    }
    disks.push({ ...dataDisk(volume), slot });
  }
  return disks;
}
