// Indexes that several controllers read. A cache keeps one copy of each.
import type { KubeObject } from "../api/meta.ts";
import type { MicroVM } from "../api/microvm.ts";
import { LABELS, parentOf } from "../api/names.ts";
import type { ValuesOf } from "../kube/cache.ts";

export const byParentUID: ValuesOf<KubeObject> = (child) => [parentOf(child)?.uid];

export const byClusterUID: ValuesOf<KubeObject> = ({ metadata }) => [metadata.labels?.[LABELS.cluster]];

export const byDiskName: ValuesOf<MicroVM> = ({ spec }) => spec.disks.map(({ name }) => name);
