import type { Disk, DiskVolume } from "../../api/disk.ts";
import type { ImageContent } from "../../api/image-content.ts";
import { condition, isDeleting, isReady } from "../../api/meta.ts";
import { formatBytes, wholeMebibytes } from "../../api/quantity.ts";
import type { Volume, VolumeStatus } from "../../api/volume.ts";
import type { Decision } from "../../kube/controller.ts";
import { isObstacle, type Obstacle } from "../obstacle.ts";
import { isAdopted } from "./stray-disks.ts";

export interface SeenVolume {
  volume: Volume;
  /** Where its bytes are, or are to be. */
  hostName?: string;
  hostExists: boolean;
  /** What it starts from, or why that is not known yet. */
  image?: ImageContent | Obstacle;
  /** Its absence is confirmed. */
  disk?: Disk;
  /** How far its host is from having the image. */
  copying?: string;
  holder?: string;
  /** Its claim is that of a VM that is gone, and so are that VM's runs. */
  abandoned: boolean;
}

export type VolumeAction =
  | { do: "create"; hostName: string; volume: DiskVolume }
  | { do: "resize"; disk: Disk; sizeBytes: number }
  | { do: "adopt"; disk: Disk }
  | { do: "dropClaim" }
  | { do: "delete"; disk: Disk };
type VolumeDecision = Decision<VolumeStatus, VolumeAction>;

export function decideVolume(seen: SeenVolume): VolumeDecision {
  const { volume, hostName, image, disk, holder, abandoned, copying } = seen;
  const before = volume.status ?? {};
  const sizeBytes = wholeMebibytes(volume.spec.size);
  const notReady = (phase: VolumeStatus["phase"], reason: string, message: string): VolumeStatus => ({
    ...{ ...before, phase, message, holder },
    conditions: [condition("Ready", false, reason, message)],
  });

  if (abandoned) return { status: before, actions: [{ do: "dropClaim" }] };
  if (isDeleting(volume)) {
    if (holder) return { status: notReady("Terminating", "InUse", `in use by VM "${holder}"`) };
    if (!disk) return { status: before, release: true };
    const status = notReady("Terminating", "Terminating", `waiting for host "${hostName}" to remove its data`);
    return { status, actions: isDeleting(disk) ? [] : [{ do: "delete", disk }] };
  }
  if (isObstacle(image)) return { status: notReady("Pending", image.reason, image.message) };
  if (image && image.sizeBytes > sizeBytes) {
    const message = `image "${volume.spec.image}" needs at least ${formatBytes(image.sizeBytes)}, but spec.size is ${volume.spec.size}`;
    return { status: notReady("Pending", "TooSmall", message) };
  }
  if (!hostName)
    return { status: notReady("Pending", "NoHost", "it is made on the host of the first VM that uses it") };
  if (!before.hostName && !seen.hostExists)
    return { status: notReady("Pending", "NoHost", `there is no host "${hostName}"`) };

  const placed = { hostName, image };
  if (!disk && copying) return { status: { ...notReady("Pending", "CopyingImage", copying), ...placed } };
  if (!disk) {
    const wanted = { sizeBytes, format: volume.spec.format, base: image, existing: before.sizeBytes !== undefined };
    const status = { ...notReady("Pending", "Creating", "being created"), ...placed };
    return { status, actions: [{ do: "create", hostName, volume: wanted }] };
  }
  const actions: VolumeAction[] = disk.spec.volume?.sizeBytes === sizeBytes ? [] : [{ do: "resize", disk, sizeBytes }];
  const { phase, message } = disk.status ?? {};
  if (!isReady(disk)) {
    return {
      status: notReady(
        phase === "Failed" ? phase : "Pending",
        phase === "Failed" ? "DiskFailed" : "Creating",
        message ?? "being created",
      ),
      actions,
    };
  }
  if (!isAdopted(disk) && actions.length === 0) actions.push({ do: "adopt", disk });
  const conditions = [condition("Ready", true, "Ready")];
  return {
    status: { phase: "Ready", message, ...placed, holder, sizeBytes: disk.status?.sizeBytes, conditions },
    actions,
  };
}
