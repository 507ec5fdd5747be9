import type { Blocker } from "../../../api/blocker.ts";
import { condition, conditionOf, isCurrent, isDeleting, isReady } from "../../../api/meta.ts";
import { hostOf } from "../../../api/names.ts";
import type { Reason } from "../../../api/reasons.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { Disk, DiskVolume } from "../../../api/v1alpha1/disk.ts";
import type { VolumeStatus } from "../../../api/v1alpha1/volume.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { formatBytes, wholeMebibytes } from "../../../system/quantity.ts";
import { isBlocker } from "../../blocker.ts";
import { sourceName } from "../snapshot/usable.ts";
import { isAdopted } from "./adoption.ts";
import { decideGrant } from "./grant.ts";
import type { LonghornAction } from "./longhorn/client.ts";
import { bytesOnLonghorn, decideLonghorn } from "./longhorn/decide.ts";
import type { ObservedVolume } from "./observe.ts";

export type VolumeAction =
  | { do: "create"; hostName: string; volume: DiskVolume }
  | { do: "edit"; disk: Disk; volume: Pick<DiskVolume, "sizeBytes" | "remote"> }
  | { do: "adopt"; disk: Disk }
  | { do: "dropClaim" }
  | { do: "delete"; disk: Disk }
  | { do: "longhorn"; action: LonghornAction };
type VolumeDecision = Decision<VolumeStatus, VolumeAction>;

/** Longhorn's objects are not watched. */
const LONGHORN_RECHECK_MS = { waiting: 1000, settled: 30_000 };

const MOST_NAMERS_LISTED = 16;

export function decideVolume(observed: ObservedVolume): VolumeDecision {
  const { volume, abandoned, namedBy } = observed;
  if (abandoned) return { status: volume.status ?? {}, actions: [{ do: "dropClaim" }] };
  if (observed.isGoing) return decideDeletion(observed);
  const { grantedBytes, refusal } = decideGrant(observed);
  const decision = refusal ? decideOverQuota(observed, grantedBytes, refusal) : decideStorage(observed);
  const users = usedBy(namedBy.map((name) => `VM "${name}"`));
  const kept = isDeleting(volume) ? `it was deleted, and its data goes once ${users} no longer has it` : undefined;
  const failure = refusal
    ? condition("Provisioned", false, refusal.reason, refusal.message)
    : conditionOf(observed.disk?.status, "Provisioned");
  const conditions = (decision.status.conditions ?? []).filter(({ type }) => type !== "Provisioned");
  const status: VolumeStatus = {
    ...decision.status,
    grantedBytes,
    namedBy: users ? namedBy.slice(0, MOST_NAMERS_LISTED) : undefined,
    usedBy: users,
    message: refusal?.message ?? decision.status.message ?? kept,
    conditions: failure ? [...conditions, failure] : conditions,
  };
  return { ...decision, status };
}

/** A Volume that may not grow goes on at the size that it has. */
function decideOverQuota(observed: ObservedVolume, grantedBytes: number, { reason, message }: Blocker): VolumeDecision {
  if (grantedBytes === 0) return { status: notReady(observed, "Pending", reason, message) };
  const { volume } = observed;
  return decideStorage({
    ...observed,
    volume: { ...volume, spec: { ...volume.spec, size: formatBytes(grantedBytes) } },
  });
}

function decideStorage(observed: ObservedVolume): VolumeDecision {
  const { volume } = observed;
  if (!observed.longhorn) return decideDisk(observed);

  const { longhorn, blocker, actions: steps } = decideLonghorn(volume, observed.longhorn, observed.barred);
  const actions = steps.map((action): VolumeAction => ({ do: "longhorn", action }));
  if (blocker) {
    const status = notReady(
      observed,
      blocker.reason === "DataMissing" ? "Failed" : "Pending",
      blocker.reason,
      blocker.message,
    );
    return { status: { ...status, longhorn }, actions, recheckMs: LONGHORN_RECHECK_MS.waiting };
  }
  const decision = decideDisk(observed, { node: longhorn?.node ?? "", endpoint: longhorn?.endpoint ?? "" });
  return {
    status: { ...decision.status, longhorn },
    actions: [...actions, ...(decision.actions ?? [])],
    recheckMs: LONGHORN_RECHECK_MS.settled,
  };
}

function notReady(
  { volume, holder }: ObservedVolume,
  phase: VolumeStatus["phase"],
  reason: Reason,
  message: string,
): VolumeStatus {
  return { ...volume.status, phase, message, holder, conditions: [condition("Ready", false, reason, message)] };
}

function deletions(disks: Disk[]): VolumeAction[] {
  return disks.filter((disk) => !isDeleting(disk)).map((disk) => ({ do: "delete", disk }));
}

function decideDeletion(observed: ObservedVolume): VolumeDecision {
  const { volume, holder, disk, leftovers, longhorn } = observed;
  const terminating = (message: string): VolumeStatus => notReady(observed, "Terminating", "Terminating", message);
  if (holder) return { status: notReady(observed, "Terminating", "InUse", `in use by VM "${holder}"`) };
  const disks = disk ? [disk, ...leftovers] : leftovers;
  if (disks[0])
    return {
      status: terminating(`waiting for its Disk in ${disks[0].metadata.namespace} to be removed`),
      actions: deletions(disks),
    };
  const released = { status: volume.status ?? {}, release: true };
  if (!longhorn || !volume.status?.longhorn) return released;
  const recheckMs = LONGHORN_RECHECK_MS.waiting;
  if (isBlocker(longhorn)) return { status: terminating(longhorn.message), recheckMs };
  const { backing } = longhorn;
  if (!backing) return released;
  const actions: VolumeAction[] = isDeleting(backing)
    ? []
    : [{ do: "longhorn", action: { do: "deleteBacking", backing } }];
  return { status: terminating("waiting for Longhorn to delete it"), actions, recheckMs };
}

function decideDisk(observed: ObservedVolume, remote?: DiskVolume["remote"]): VolumeDecision {
  const { volume, hostName, image, disk, leftovers, holder, copying } = observed;
  const before = volume.status ?? {};
  const sizeBytes = remote ? bytesOnLonghorn(volume) : wholeMebibytes(volume.spec.size);
  const pending = (reason: Reason, message: string): VolumeStatus => notReady(observed, "Pending", reason, message);
  const conditions = [condition("Ready", true, "Ready")];

  if (isBlocker(image)) return { status: pending(image.reason, image.message) };
  if (image && image.sizeBytes > sizeBytes) {
    const message = `${sourceName(volume.spec.image, volume.spec.snapshot)} needs at least ${formatBytes(image.sizeBytes)}, but spec.size is ${volume.spec.size}`;
    return { status: pending("TooSmall", message) };
  }
  if (!hostName && remote && !image) return { status: { phase: "Ready", holder, sizeBytes, conditions } };
  if (!hostName) return { status: pending("NoHost", "it is made on the host of the first VM that uses it") };
  if (!observed.hostExists && !(remote && before.hostName))
    return { status: pending("NoHost", `there is no host "${hostName}"`) };
  // A fenced host is never told the new endpoint.
  if (remote && observed.hostFenced) return { status: pending("Fenced", `host "${hostName}" is cut off from it`) };

  const placed = { hostName, image };
  // No lock spans hosts. The previous host may still be writing the image, or run a guest whose objects were removed by
  // force.
  const user = remote && !disk && (before.sizeBytes === undefined ? leftovers[0] : observed.answerable);
  if (user)
    return {
      status: pending("Creating", `waiting for host "${hostOf(user)}" to let go of it`),
      actions: deletions(leftovers),
    };
  if (!disk && copying)
    return { status: { ...pending(volume.spec.snapshot ? "CopyingSnapshot" : "CopyingImage", copying), ...placed } };
  if (!disk) {
    const wanted = {
      sizeBytes,
      format: volume.spec.format,
      base: image,
      existing: before.sizeBytes !== undefined,
      remote,
    };
    return {
      status: { ...pending("Creating", "being created"), ...placed },
      actions: [{ do: "create", hostName, volume: wanted }],
    };
  }
  const same = disk.spec.volume?.sizeBytes === sizeBytes && disk.spec.volume.remote?.endpoint === remote?.endpoint;
  const actions: VolumeAction[] = same ? [] : [{ do: "edit", disk, volume: { sizeBytes, remote } }];
  const { phase, message } = disk.status ?? {};
  if (phase === "Failed") return { status: notReady(observed, phase, "DiskFailed", message ?? ""), actions };
  if (!isReady(disk) || isDeleting(disk) || (remote && !(same && isCurrent(disk)))) {
    const unreachable = conditionOf(disk.status, "Ready")?.reason === "Unreachable" ? [hostName] : [];
    const unreachableFrom = [...new Set([...(before.unreachableFrom ?? []), ...unreachable])];
    const status = pending(
      "Creating",
      remote && message ? `on host "${hostName}": ${message}` : (message ?? "being created"),
    );
    return {
      status: { ...status, unreachableFrom: unreachableFrom.length > 0 ? unreachableFrom : undefined },
      actions,
    };
  }
  if (!isAdopted(disk) && same) actions.push({ do: "adopt", disk });
  // Copies on other hosts are deleted only once the Volume's own Disk is Ready.
  return {
    // A rollback gives a disk another base.
    status: {
      phase: "Ready",
      message,
      hostName,
      image: disk.status?.content ?? image,
      holder,
      sizeBytes: disk.status?.sizeBytes,
      conditions,
    },
    actions: [...actions, ...deletions(leftovers)],
  };
}
