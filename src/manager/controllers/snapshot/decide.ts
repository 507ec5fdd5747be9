import type { Blocker } from "../../../api/blocker.ts";
import { condition, isDeleting, isReady } from "../../../api/meta.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";
import type { SnapshotSource, SnapshotStatus } from "../../../api/v1alpha1/snapshot.ts";
import { type InheritedSettings, inheritedSettings } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import type { QuotaCheck } from "../../quotas.ts";
import { type CopiesInput, type CopyAction, decideCopies } from "./copies.ts";
import { isProvisional } from "./provisional.ts";
import { REFUSED, type SourceInput, sourceOf } from "./source.ts";

export interface ObservedSnapshot extends CopiesInput, SourceInput {
  /** Observed until the Snapshot has a source. */
  overQuota?: QuotaCheck;
  /** If the Disk is absent, a live read has confirmed that. */
  disk?: Disk;
  hostIsGone?: boolean;
  /** A VM that has yet to start from the Snapshot, or is rolling back to it. Observed only during deletion, when a live read confirms its absence. */
  fork?: string;
  /** The VMs that will start from the Snapshot later. */
  waitingForks?: string[];
}

export type SnapshotAction =
  { do: "create"; source: SnapshotSource; existing: boolean } | { do: "confirm"; disk: Disk } | CopyAction;
type SnapshotDecision = Decision<SnapshotStatus, SnapshotAction>;

export function decideSnapshot(observed: ObservedSnapshot): SnapshotDecision {
  const { snapshot, disk, fork } = observed;
  const { content, volumes, phase: before } = snapshot.status ?? {};
  const recorded = snapshot.status?.source && withSettings(snapshot.status.source, observed.settings);
  const copying = recorded && disk && isReady(disk) ? decideCopies(observed, recorded, disk) : undefined;
  const notReady = (
    phase: SnapshotStatus["phase"],
    { reason, message }: Blocker,
    source = recorded,
  ): SnapshotDecision => ({
    status: {
      phase,
      source,
      content,
      volumes,
      copies: copying?.copies,
      message,
      conditions: [condition("Ready", false, reason, message)],
    },
    event: phase === "Failed" ? warning(reason, message) : undefined,
  });
  const disks = [...(disk ? [disk] : []), ...(observed.copies ?? [])];
  const removal = disks
    .filter((each) => !isDeleting(each))
    .map((each): SnapshotAction => ({ do: "delete", disk: each }));

  if (isDeleting(snapshot)) {
    if (fork) {
      return {
        ...notReady("Terminating", {
          reason: "InUse",
          message: `waiting for VM "${fork}" to start from it, or be deleted`,
        }),
        actions: copying?.actions,
      };
    }
    return {
      ...notReady("Terminating", { reason: "Terminating", message: "waiting for its Disk to be removed" }),
      actions: removal,
      release: disks.length === 0,
    };
  }
  // A failed Snapshot is not retried, since it would then capture a later moment than the one asked for.
  if (before === "Failed" && !content) return { status: snapshot.status ?? {}, actions: removal };
  const source = recorded ?? sourceOf(observed);
  if (isBlocker(source)) return notReady(source.reason === REFUSED ? "Failed" : "Pending", source);
  const overQuota = observed.overQuota?.({ storage: source.sizeBytes });
  if (overQuota) return notReady("Failed", overQuota);
  if (observed.hostIsGone)
    return notReady("Pending", { reason: "HostGone", message: `its host, "${source.hostName}", is gone` });
  const { phase, message = "saving" } = disk?.status ?? {};
  if (phase === "Failed") return notReady("Failed", { reason: content ? "DataMissing" : "SaveFailed", message });
  if (!disk)
    return {
      ...notReady("Saving", { reason: "Saving", message }, source),
      actions: [{ do: "create", source, existing: content !== undefined }],
    };
  if (!isReady(disk)) return notReady("Saving", { reason: "Saving", message });
  return {
    status: {
      phase: "Ready",
      message: source.warning,
      usedBy: usedBy((observed.waitingForks ?? []).map((name) => `VM "${name}"`)),
      source,
      content: disk.status?.content,
      volumes: disk.status?.volumes,
      copies: copying?.copies,
      conditions: [condition("Ready", true, "Ready")],
    },
    actions: [...(isProvisional(disk) ? [{ do: "confirm", disk } as const] : []), ...(copying?.actions ?? [])],
    event: content ? undefined : normal("Saved", `it is on host "${source.hostName}"`),
  };
}

/** If the source VM's settings are unknown, forks start with no egress. */
function withSettings(source: SnapshotSource, settings: InheritedSettings | undefined): SnapshotSource {
  if (settings) return { ...source, settings };
  const warning = "its source's settings are unknown, so a fork has egress none unless it sets spec.egress";
  return {
    ...source,
    warning,
    settings: inheritedSettings.parse({ cpus: source.machine?.cpus, display: source.machine?.display, egress: "none" }),
  };
}
