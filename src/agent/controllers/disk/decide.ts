import { condition, conditionOf, isCurrent, isDeleting } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { Disk, DiskStatus } from "../../../api/v1alpha1/disk.ts";
import { type DiskRecord, kubernetesOf } from "../../../image/disk-record.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { warning } from "../../../kube/runtime/events.ts";
import type { Hold } from "../../host/hold.ts";
import type { ImportState } from "./imports.ts";
import { FILLING } from "./remote.ts";
import type { Inspection } from "./store.ts";
import { awaitsRollback, lastRollback } from "./volume.ts";

export interface ObservedDisk extends Inspection {
  disk: Disk;
  record?: DiskRecord;
  /** The MicroVM whose VMM may have the Disk open. */
  holder?: string;
  isBeingCopied?: boolean;
  /** A HostProcess whose sandbox uses the Disk. */
  process?: string;
  hold?: Hold;
  importing?: ImportState;
  /** What its import or rollback needs before it can begin. */
  awaiting?: string;
  /** Why the last action failed. */
  failure?: string;
}

export type DiskAction =
  "create" | "grow" | "retry" | "rollBack" | "shareBase" | "changePrograms" | "receiveFolder" | "remove";
type DiskDecision = Decision<DiskStatus, DiskAction>;

export function decideDisk(observed: ObservedDisk): DiskDecision {
  const decision = decideBytes(observed);
  const conditions = decision.status.conditions?.filter(({ type }) => type !== "Provisioned");
  const isRetry = observed.failure && decision.actions?.some((action) => action === "create" || action === "grow");
  if (isRetry) conditions?.push(condition("Provisioned", false, "Failed", observed.failure));
  return { ...decision, status: { ...decision.status, conditions } };
}

function decideBytes(observed: ObservedDisk): DiskDecision {
  const { disk, record, holder, process, hold, importing, awaiting, damage } = observed;
  const { volume, image, snapshot, folder } = disk.spec;
  const notReady = (phase: DiskStatus["phase"], reason: Reason, message: string): DiskDecision => ({
    status: { ...disk.status, phase, message, conditions: [condition("Ready", false, reason, message)] },
  });

  if (isDeleting(disk) && holder) return notReady("Terminating", "InUse", `in use by MicroVM "${holder}"`);
  if (isDeleting(disk) && process) return notReady("Terminating", "InUse", `in use by HostProcess "${process}"`);
  // Once the Disk has gone, another host's guest may write to the shared storage.
  if (isDeleting(disk) && volume?.remote && observed.isBeingCopied)
    return { ...notReady("Terminating", "InUse", "it is being copied"), recheckMs: 1000 };
  if (isDeleting(disk)) return { status: disk.status ?? {}, actions: ["remove"], release: true };
  const stale =
    volume?.remote && (record?.endpoint !== volume.remote.endpoint || (record.sizeBytes < volume.sizeBytes && !holder));
  const arriving =
    volume?.arrival && !volume.remote && disk.status?.sizeBytes === undefined && record?.move !== volume.arrival.move;
  if (arriving && disk.status?.phase === "Failed") return { status: disk.status };
  if (arriving && holder) return notReady("Pending", "InUse", `an earlier copy is in use by MicroVM "${holder}"`);
  if (stale || arriving) {
    if (importing?.failed && arriving) return notReady("Failed", "CopyFailed", importing.message);
    if (importing?.failed)
      return { ...notReady("Pending", "Unreachable", importing.message), actions: ["retry"], recheckMs: 0 };
    // The Disk stays Unreachable during a retry.
    const unreachable = conditionOf(disk.status, "Ready")?.reason === "Unreachable" && importing?.message !== FILLING;
    if (unreachable) return { status: disk.status ?? {}, actions: importing ? [] : ["create"] };
    if (importing) return notReady("Pending", "Preparing", importing.message);
    if (hold) return notReady("Pending", hold.reason, hold.message);
    return { ...notReady("Pending", "Preparing", "being prepared"), actions: ["create"] };
  }
  if (!record && !image && ((volume ?? snapshot ?? folder)?.existing || disk.status?.sizeBytes !== undefined)) {
    const message = "its data is missing from the host; put its folder back, or delete it";
    return { ...notReady("Failed", "DataMissing", message), event: warning("DataMissing", message), recheckMs: 10_000 };
  }
  if (!record && (image || snapshot) && disk.status?.phase === "Failed")
    return { status: disk.status, actions: ["remove"] };
  if (!record && importing?.failed)
    return { ...notReady("Failed", "ImportFailed", importing.message), actions: ["remove"] };
  if (!record && importing) return notReady("Importing", "Importing", importing.message);
  if (!record && hold) return notReady("Pending", hold.reason, hold.message);
  if (!record && awaiting) return notReady("Pending", "Waiting", awaiting);
  if (!record && snapshot)
    return { ...notReady("Importing", "Importing", snapshot.copyOf ? "copying" : "saving"), actions: ["create"] };
  if (!record && image) return { ...notReady("Importing", "Importing", "importing"), actions: ["create"] };
  if (!record)
    return { ...notReady("Pending", "Creating", "being created"), transient: true, actions: ["create"], recheckMs: 0 };

  if (awaitsRollback(disk, record)) {
    const waiting = (message: string): DiskDecision => ({
      ...notReady("Pending", "RollingBack", message),
      recheckMs: 1000,
    });
    if (importing?.failed) return { ...waiting(importing.message), actions: ["retry"] };
    if (importing) return waiting(importing.message);
    const blocker = (holder && `in use by MicroVM "${holder}"`) ?? hold?.message ?? awaiting;
    return blocker ? waiting(blocker) : { ...waiting("being prepared"), actions: ["rollBack"] };
  }

  if (folder?.readableBy) return notReady("Pending", "Moving", `it is moving to host "${folder.readableBy}"`);
  if (folder?.arrival?.from && record.move !== folder.arrival.move) {
    if (importing?.failed) return notReady("Failed", "CopyFailed", importing.message);
    const copying = notReady("Pending", "Moving", importing?.message ?? "being prepared");
    return { ...copying, actions: importing || hold ? [] : ["receiveFolder"] };
  }
  if (folder && (importing || kubernetesOf(record) !== folder.kubernetes)) {
    if (importing?.failed) return { ...notReady("Pending", "UpgradeFailed", importing.message), actions: ["retry"] };
    // The failure stays in view while it is tried again.
    const hasFailed = isCurrent(disk) && conditionOf(disk.status, "Ready")?.reason === "UpgradeFailed";
    const preparing = notReady("Pending", "Preparing", importing?.message ?? "being prepared");
    return { status: hasFailed ? (disk.status ?? {}) : preparing.status, actions: importing ? [] : ["changePrograms"] };
  }

  if (damage) {
    const message = `${damage}; put its folder back whole, or delete it`;
    return { ...notReady("Failed", "DataMissing", message), event: warning("DataMissing", message), recheckMs: 10_000 };
  }

  if (observed.hasUnsharedBase) return { status: disk.status ?? {}, actions: ["shareBase"], recheckMs: 0 };

  const status: DiskStatus = {
    phase: "Ready",
    sizeBytes: record.sizeBytes,
    content: record.base,
    volumes: record.volumes,
    rollbacks: lastRollback(disk, record) || undefined,
    kubernetes: folder?.kubernetes,
    move: folder && record.move,
    conditions: [condition("Ready", true, "Ready")],
  };
  if (!volume || record.sizeBytes >= volume.sizeBytes) return { status };
  if (volume.readableBy) return { status: { ...status, message: "it grows when it has moved" } };
  if (holder) return { status: { ...status, message: "it grows when its guest has stopped" } };
  return { status, actions: ["grow"], recheckMs: 0 };
}
