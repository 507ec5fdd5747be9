import { migrationUnderWay } from "../../../api/active-migration.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { condition, isDeleting, isReady } from "../../../api/meta.ts";
import { diskName } from "../../../api/names.ts";
import { useOfVolume } from "../../../api/quota.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import type { Snapshot, SnapshotSource, SnapshotStatus } from "../../../api/v1alpha1/snapshot.ts";
import {
  type InheritedSettings,
  inheritedSettings,
  type VirtualMachine,
} from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import type { QuotaCheck } from "../../quotas.ts";
import { mayBeIdle } from "../virtual-machine/stages/pause.ts";
import { type CopiesInput, type CopyAction, decideCopies } from "./copies.ts";
import { isProvisional } from "./provisional.ts";

export interface ObservedSnapshot extends CopiesInput {
  snapshot: Snapshot;
  /** `vm`, `root`, `microVM` and `overQuota` are observed until the Snapshot has a source. The VM is read live. */
  vm?: VirtualMachine;
  root?: Volume;
  microVM?: MicroVM;
  overQuota?: QuotaCheck;
  /** If the Disk is absent, a live read has confirmed that. */
  disk?: Disk;
  /** The source VM's settings, if they can be known. */
  settings?: InheritedSettings;
  hostIsGone?: boolean;
  /** A VM that is starting from the Snapshot. Observed only during deletion, when a live read confirms its absence. */
  fork?: string;
  /** The VMs that will start from the Snapshot later. */
  waitingForks?: string[];
}

export type SnapshotAction =
  { do: "create"; source: SnapshotSource; existing: boolean } | { do: "confirm"; disk: Disk } | CopyAction;
type SnapshotDecision = Decision<SnapshotStatus, SnapshotAction>;

const REFUSED = "Refused";

export function decideSnapshot(observed: ObservedSnapshot): SnapshotDecision {
  const { snapshot, disk, fork } = observed;
  const { content, phase: before } = snapshot.status ?? {};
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
        ...notReady("Terminating", { reason: "InUse", message: `waiting for VM "${fork}" to start from it` }),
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

function sourceOf({ snapshot: { spec }, vm, root, microVM, settings }: ObservedSnapshot): SnapshotSource | Blocker {
  const subject = `VM "${spec.virtualMachine}"`;
  const refuse = (why: string): Blocker => ({ reason: REFUSED, message: `${subject} ${why}` });
  const diskOnly = (why: string): Blocker =>
    refuse(`${why}; "hearth snapshot --no-memory", or memory: false, saves its root disk`);
  const wait = (what: string): Blocker => ({ reason: "Waiting", message: `waiting for ${subject} to ${what}` });
  if (!vm || isDeleting(vm)) return { reason: "SourceNotFound", message: `${subject} does not exist` };
  if (vm.spec.root.driver !== "local") return refuse("has its root on Longhorn, which has snapshots of its own");
  if (vm.spec.action === "pause") return refuse(`is paused; run "hearth resume ${vm.metadata.name}" first`);
  if (migrationUnderWay(vm)) return wait("finish moving");
  const atRest = vm.spec.action === "stop" || vm.status?.phase === "Stopped" || vm.status?.phase === "Error";
  if (spec.memory && atRest) return diskOnly("is not running");
  const { hostName, image } = root?.status ?? {};
  if (!root || !hostName || !image || !isReady(root))
    return atRest ? refuse("has no root disk yet") : wait("have a root disk");
  if (!atRest && !(isReady(vm) && isReady(microVM))) return wait("be Ready");
  if (!atRest && microVM && mayBeIdle(vm, microVM)) return wait("be kept awake");
  const like = { ...image, recommendedMemory: vm.status?.memory ?? image.recommendedMemory };
  const sizeBytes = useOfVolume(root).storage;
  const source = { hostName, disk: diskName(root), image: vm.spec.image, like, settings, sizeBytes };
  if (!spec.memory || !microVM) return source;

  const { vmm, cpus, memoryBytes, display, platform, boot, disks, network } = microVM.spec;
  if (boot !== "kit") return diskOnly("boots its own kernel, so a copy of its memory can't take a new identity");
  if (network?.bridge)
    return diskOnly("has its address from a LAN's DHCP, so a copy of its memory can't take a new identity");
  if (disks.length > 1) return diskOnly("has Volumes, which a copy of its memory would expect to find");
  return {
    ...source,
    sizeBytes: sizeBytes + memoryBytes,
    machine: { microVM: microVM.metadata.name, vmm, cpus, memoryBytes, display, platform },
  };
}
