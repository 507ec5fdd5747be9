// Deletes the Snapshots that an interrupted "hearth restore" made, and that no VM came to use.

import { Snapshots } from "../../../api/kinds.ts";
import { isDeleting } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { startPeriodic, sweepEach } from "../../../kube/runtime/periodic.ts";
import type { ManagerContext } from "../../context.ts";

const EVERY_MS = 600_000;
/** The command itself gives up after this, by default. */
const ABANDONED_MS = 86_400_000;

export function startAbandonedRestoreSweep(context: ManagerContext): void {
  const { api, clock, snapshots, vms } = context;
  const labelled = snapshots.index(({ metadata }) => [metadata.labels?.[LABELS.fromBackup]]);
  startPeriodic(context, { name: "the sweep of abandoned restores", firstMs: EVERY_MS, everyMs: EVERY_MS }, () => {
    const abandoned = labelled("true").filter((snapshot) => {
      const { name, creationTimestamp } = snapshot.metadata;
      if (isDeleting(snapshot) || clock.now() - Date.parse(creationTimestamp) < ABANDONED_MS) return false;
      return !vms.list().some(({ spec, status }) => spec.fromSnapshot === name && !status?.forked);
    });
    return sweepEach(abandoned, (snapshot) => api.delete(Snapshots, snapshot));
  });
}
