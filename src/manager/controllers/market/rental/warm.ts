// Workers are forks of a warm Snapshot: a guest whose container runtime is up, and which has no identity. The first
// Rental of each size has that Snapshot taken. Whenever it can't be had, workers boot instead.

import { isDeepStrictEqual } from "node:util";
import { Snapshots, VirtualMachines } from "../../../../api/kinds.ts";
import { conditionOf, isDeleting, isReady, type KubeObject } from "../../../../api/meta.ts";
import { ANNOTATIONS, childName, shortID } from "../../../../api/names.ts";
import type { Vmm } from "../../../../api/v1alpha1/guest.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { MachineImage } from "../../../../api/v1alpha1/machine-image.ts";
import type { Snapshot } from "../../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import { type Removal, removal } from "../../../removal.ts";
import { HOPELESS, type Shape } from "./machine.ts";

/** For the Snapshot, and again for the fork. A buyer waits three times as long for its receipt. */
export const WARMING_LIMIT_MS = 300_000;
/** How long workers boot after a Snapshot or one of its forks has failed, before another is taken. */
const SET_ASIDE_MS = 900_000;
const FORK_FAILURES = ["RestoreFailed", "BackOff", "SnapshotNotFound", "SnapshotFailed"];

/** Where an object is absent, a live read has confirmed that. */
export interface ObservedWarm {
  isWanted: boolean;
  /** The Cluster, or for another installation's worker the Offer. The Snapshot is deleted with it. */
  owner: KubeObject;
  /** The name of both the Snapshot and its template. */
  name: string;
  snapshot?: Snapshot;
  /** The VM that the Snapshot is taken of. */
  template?: VirtualMachine;
  /** The host that took the Snapshot. */
  host?: Host;
  /** The owner's Snapshots of other sizes or images, from which none of its present workers was forked. */
  unused: Snapshot[];
}

export type WarmAction =
  | { do: "createTemplate"; warm: ObservedWarm; shape: Shape }
  | { do: "createSnapshot"; warm: ObservedWarm }
  | { do: "setAside"; snapshot: Snapshot }
  | Removal;

export interface WarmStep {
  worker: "fork" | "boot" | "wait";
  actions: WarmAction[];
}

export function warmName(owner: KubeObject, image: MachineImage, { cpus, memory, disk }: Shape, vmm: Vmm): string {
  return childName(owner, `warm-${shortID(JSON.stringify([image.metadata.uid, cpus, memory, disk, vmm]), 6)}`);
}

export function decideWarm(warm: ObservedWarm, shape: Shape, wallMs: number): WarmStep {
  const { snapshot, template, unused } = warm;
  const dropTemplate = removal(VirtualMachines, template);
  const wait = (...actions: WarmAction[]): WarmStep => ({ worker: "wait", actions });
  const boot = (...actions: WarmAction[]): WarmStep => ({ worker: "boot", actions: [...actions, ...dropTemplate] });

  if (!warm.isWanted) return boot(...removal(Snapshots, snapshot, ...unused));
  if (!snapshot) {
    if (!template) return wait({ do: "createTemplate", warm, shape });
    if (isDeleting(template) || hasFailed(template)) return boot();
    return template.status?.exitCodes?.userData === 0 ? wait({ do: "createSnapshot", warm }) : wait();
  }
  const dropSnapshot = removal(Snapshots, snapshot);
  if (isDeleting(snapshot)) return isReady(warm.host) ? wait(...dropTemplate) : boot();
  const failedAt = failureTime(snapshot);
  if (failedAt) return Math.abs(wallMs - Date.parse(failedAt)) < SET_ASIDE_MS ? boot() : boot(...dropSnapshot);
  if (!isReady(snapshot)) return template && !hasFailed(template) ? wait() : boot(...dropSnapshot);
  // The worker may need the capacity that the template has.
  if (template) return wait(...dropTemplate);
  if (!isReady(warm.host)) return boot();
  if (isOutdated(snapshot, warm.host)) return wait(...dropSnapshot);
  return { worker: "fork", actions: removal(Snapshots, ...unused) };
}

function hasFailed({ status }: VirtualMachine): boolean {
  const isBlocked = HOPELESS.includes(conditionOf(status, "Ready")?.reason ?? "");
  return isBlocked || status?.phase === "Error" || status?.phase === "Stopped" || Boolean(status?.exitCodes?.userData);
}

function failureTime({ metadata, status }: Snapshot): string | undefined {
  return status?.phase === "Failed" ? metadata.creationTimestamp : metadata.annotations?.[ANNOTATIONS.forkFailedAt];
}

/** Its forks would run on the QEMU that saved it, and its host may no longer be able to restore it. */
function isOutdated({ status }: Snapshot, host: Host | undefined): boolean {
  const saved = status?.source?.machine?.platform;
  return saved !== undefined && !isDeepStrictEqual(saved, host?.status?.platform);
}

/** Whether a worker that has yet to be Ready has failed to go on from its Snapshot. */
export function hasForkFailed({ spec, status }: VirtualMachine): boolean {
  return spec.fromSnapshot !== undefined && FORK_FAILURES.includes(conditionOf(status, "Ready")?.reason ?? "");
}
