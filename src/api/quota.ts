// What objects count for against a ResourceQuota. The manager enforces it, and clients show it.

import { formatBytes, parseQuantity, wholeMebibytes } from "../system/quantity.ts";
import type { ResourceQuota } from "./kinds.ts";
import { reservationsOf } from "./reservations.ts";
import type { Snapshot } from "./v1alpha1/snapshot.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";
import type { Volume } from "./v1alpha1/volume.ts";

export const MEASURES = ["cpu", "memory", "storage"] as const;
export type Measure = (typeof MEASURES)[number];

/** Virtual CPUs, and bytes. */
export type Use = Record<Measure, number>;

export const NO_USE: Use = { cpu: 0, memory: 0, storage: 0 };

/** A guest gets all that it asks for and no more, so its requests and its limits are the same. */
const MEASURE_OF: Record<string, Measure | undefined> = {
  cpu: "cpu",
  "requests.cpu": "cpu",
  "limits.cpu": "cpu",
  memory: "memory",
  "requests.memory": "memory",
  "limits.memory": "memory",
  "requests.storage": "storage",
};

/** One line of a ResourceQuota. */
export interface Limit {
  quota: string;
  resource: string;
  measure: Measure;
  hard: number;
  /** What the namespace's pods and PersistentVolumeClaims take of it. */
  usedByKubernetes: number;
}

/** A quota with scopes is about certain pods, so it has no limits for VMs. */
export function limitsOf({ metadata, spec = {}, status }: ResourceQuota): Limit[] {
  if (spec.scopes?.length || spec.scopeSelector) return [];
  const amount = (quantity = "0"): number => parseQuantity(quantity) / 1000;
  return Object.entries(spec.hard ?? {}).flatMap(([resource, hard]) => {
    const measure = MEASURE_OF[resource];
    if (!measure) return [];
    return {
      quota: metadata.name,
      resource,
      measure,
      hard: amount(hard),
      usedByKubernetes: amount(status?.used?.[resource]),
    };
  });
}

/** A migrating VM counts once. A paused VM's memory is on disk, so it counts as storage. */
export function useOfVM(vm: VirtualMachine): Use {
  const { cpus = 0, run } = vm.status ?? {};
  const [reservation] = reservationsOf(vm);
  if (reservation) return { cpu: cpus, memory: reservation.memoryBytes, storage: 0 };
  return { ...NO_USE, storage: run?.paused && !run.end ? run.memoryBytes : 0 };
}

export function useOfVolume({ spec, status }: Volume): Use {
  const { grantedBytes, sizeBytes, hostName } = status ?? {};
  // A Volume that is older than its quota has no grant, and its host may be making it.
  const storage = grantedBytes ?? sizeBytes ?? (hostName ? wholeMebibytes(spec.size) : 0);
  return { ...NO_USE, storage };
}

export function useOfSnapshot({ status }: Snapshot): Use {
  const { source, content, phase } = status ?? {};
  if (!source || (phase === "Failed" && !content)) return NO_USE;
  return { ...NO_USE, storage: source.sizeBytes ?? (content?.sizeBytes ?? 0) + (source.machine?.memoryBytes ?? 0) };
}

export function formatAmount(measure: Measure, amount: number): string {
  return measure === "cpu" || amount === 0 ? `${Number(amount.toFixed(3))}` : formatBytes(amount);
}
