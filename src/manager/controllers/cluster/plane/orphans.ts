import { isRestored } from "../../../../api/health.ts";
import { Clusters } from "../../../../api/kinds.ts";
import { isDeleting, type KubeObject, keyOf } from "../../../../api/meta.ts";
import { LABELS, parentOf } from "../../../../api/names.ts";
import type { Cache, ValuesOf } from "../../../../kube/runtime/cache.ts";
import { startPeriodic, sweepEach } from "../../../../kube/runtime/periodic.ts";
import type { ManagerContext } from "../../../context.ts";

const PARTS = "parts";
const asPart: ValuesOf<KubeObject> = ({ metadata }) => [metadata.labels?.[LABELS.cluster] ? PARTS : undefined];

/** Removes the parts of Clusters that were removed by force. A Disk that may hold data is left for a person. */
export function startOrphanPartSweep(context: ManagerContext): void {
  const { api, clusters } = context;
  async function sweep<T extends KubeObject>(
    cache: Cache<T>,
    isKept: (part: T) => unknown = () => false,
  ): Promise<void> {
    await sweepEach(cache.index(asPart)(PARTS), async (part) => {
      // A tenant can write what it likes in its workspace, where garbage collection sees to the real ones.
      const parent = part.workspace ? undefined : parentOf(part);
      if (!parent || isDeleting(part) || isKept(part) || clusters.get(parent.key)?.metadata.uid === parent.uid) return;
      if ((await api.get(Clusters, parent.key))?.metadata.uid === parent.uid) return;
      const live = await api.get(cache.kind, keyOf(part));
      if (live && !isKept(live)) await api.delete(cache.kind, part);
    });
  }
  const sweeps = [
    () => sweep(context.processes),
    () => sweep(context.secrets),
    () => sweep(context.disks, ({ spec }) => spec.folder?.existing),
    () => sweep(context.networks),
  ];
  startPeriodic(context, { name: "stray part sweep", firstMs: 0, everyMs: 10_000 }, async () => {
    if (!context.hosts.list().some(isRestored)) await sweepEach(sweeps, (run) => run());
  });
}
