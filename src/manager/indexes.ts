// Indexes that several controllers read. A cache keeps one copy of each.
import type { KubeObject } from "../api/meta.ts";
import { LABELS, parentOf } from "../api/names.ts";
import type { MicroVM } from "../api/v1alpha1/microvm.ts";
import type { ValuesOf } from "../kube/runtime/cache.ts";

export const byParentUID: ValuesOf<KubeObject> = (child) => [parentOf(child)?.uid];

export const byClusterUID: ValuesOf<KubeObject> = ({ metadata }) => [metadata.labels?.[LABELS.cluster]];

export const byDiskName: ValuesOf<MicroVM> = ({ spec }) => spec.disks.map(({ name }) => name);
