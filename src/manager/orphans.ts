// Deletes objects whose parent has gone, as after its removal by force. Owner references can't do that across namespaces.

import { isRestored } from "../api/health.ts";
import { conditionOf, isDeleting, type KubeObject, keyOf } from "../api/meta.ts";
import { LABELS, parentOf } from "../api/names.ts";
import type { Disk } from "../api/v1alpha1/disk.ts";
import type { Cache } from "../kube/runtime/cache.ts";
import { startPeriodic, sweepEach } from "../kube/runtime/periodic.ts";
import type { ManagerContext } from "./context.ts";
import { isProvisional } from "./controllers/snapshot/provisional.ts";
import { isAdopted } from "./controllers/volume/adoption.ts";
import { byParentUID } from "./indexes.ts";

const EVERY_MS = 10_000;

interface Rule<Child extends KubeObject, Parent extends KubeObject> {
  children: Cache<Child>;
  parents: Cache<Parent>;
  /** Whether a child belongs to that kind of parent, and can go without loss. One that may hold data is left for a person. */
  isDisposable(child: Child): boolean;
}

export function startOrphanCollector(context: ManagerContext): void {
  const { clusters, disks } = context;
  // A tenant can label what it likes in its own workspace, where Kubernetes collects the real parts.
  const isClusterPart = <T extends KubeObject>(part: T): boolean =>
    !part.workspace && part.metadata.labels?.[LABELS.cluster] !== undefined;

  const always = [
    collector(context, { children: context.microVMs, parents: context.vms, isDisposable: () => true }),
    collector(context, {
      children: disks,
      parents: context.snapshots,
      isDisposable: (disk) =>
        disk.spec.snapshot !== undefined &&
        (disk.spec.snapshot.copyOf !== undefined || isProvisional(disk) || neverFoundData(disk)),
    }),
    // A create can carry no precondition, so one from a paused manager may land after its Volume has gone.
    collector(context, {
      children: disks,
      parents: context.volumes,
      isDisposable: (disk) =>
        disk.spec.volume !== undefined && !isAdopted(disk) && (!disk.spec.volume.existing || neverFoundData(disk)),
    }),
  ];
  const unlessRestored = [
    collector(context, { children: context.processes, parents: clusters, isDisposable: isClusterPart }),
    collector(context, { children: context.secrets, parents: clusters, isDisposable: isClusterPart }),
    collector(context, { children: context.networks, parents: clusters, isDisposable: isClusterPart }),
    collector(context, {
      children: disks,
      parents: clusters,
      isDisposable: (disk) => isClusterPart(disk) && (!disk.spec.folder?.existing || neverFoundData(disk)),
    }),
  ];
  startPeriodic(context, { name: "orphan collection", firstMs: 0, everyMs: EVERY_MS }, () => {
    const isHeld = context.hosts.list().some(isRestored);
    return sweepEach(isHeld ? always : [...always, ...unlessRestored], (collect) => collect());
  });
}

/** Whether a Disk was made for earlier data, and its host has only ever said that there is none. */
function neverFoundData({ status }: Disk): boolean {
  return conditionOf(status, "Ready")?.reason === "DataMissing" && status?.sizeBytes === undefined;
}

/** Returns one round of collection. It follows the caches' changes, so that a round need not look at every child. */
function collector<Child extends KubeObject, Parent extends KubeObject>(
  { api }: ManagerContext,
  { children, parents, isDisposable }: Rule<Child, Parent>,
): () => Promise<void> {
  const withParent = children.index(byParentUID);
  const childrenOf = (uid: string): Child[] => withParent(uid).filter(isDisposable);
  /** The UIDs of the parents that may be gone and still have children. */
  const suspects = new Set<string>();
  children.track((_before, child) => {
    const uid = child && isDisposable(child) ? parentOf(child)?.uid : undefined;
    if (uid && !parents.withUID(uid)) suspects.add(uid);
  });
  parents.track((before, after) => {
    if (before && before.metadata.uid !== after?.metadata.uid) suspects.add(before.metadata.uid);
  });

  /** Both caches may be behind, so live reads confirm the parent's absence and the child's state. */
  async function deleteIfOrphan(child: Child): Promise<void> {
    const parent = parentOf(child);
    if (!parent || isDeleting(child)) return;
    if ((await api.get(parents.kind, parent.key))?.metadata.uid === parent.uid) return;
    const live = await api.get(children.kind, keyOf(child));
    if (live && isDisposable(live)) await api.delete(children.kind, child);
  }

  return () => {
    for (const uid of suspects) if (parents.withUID(uid) || childrenOf(uid).length === 0) suspects.delete(uid);
    return sweepEach([...suspects].flatMap(childrenOf), deleteIfOrphan);
  };
}
