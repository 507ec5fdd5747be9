// Takes the Snapshots that a VM's spec.snapshots asks for, and deletes those beyond the number to keep.

import { Snapshots } from "../../../api/kinds.ts";
import { beside, isDeleting, isReady, keyOf } from "../../../api/meta.ts";
import { childName, FINALIZERS, LABELS } from "../../../api/names.ts";
import { isUnclaimed } from "../../../api/pool-members.ts";
import { rollbackUnderWay } from "../../../api/rollback.ts";
import type { Snapshot } from "../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { isApiError } from "../../../kube/client/api.ts";
import { recordEvent, warning } from "../../../kube/runtime/events.ts";
import { startPeriodic, sweepEach } from "../../../kube/runtime/periodic.ts";
import { messageOf } from "../../../system/errors.ts";
import type { ManagerContext } from "../../context.ts";

const EVERY_MS = 2000;
const SCHEDULED = "scheduled";

export interface SchedulePlan {
  /** The number of the Snapshot to take now. */
  next?: number;
  surplus: Snapshot[];
}

/** Numbers give the order, so that no change of the clock can make the newest look old. */
function numberOf({ metadata }: Snapshot): number {
  return Number(/\d+$/.exec(metadata.name)?.[0] ?? 0);
}

/** Only a newer Snapshot that is Ready pushes one out, so a run of failures costs no good one. */
export function planSchedule(vm: VirtualMachine, taken: Snapshot[], wallMs: number): SchedulePlan {
  const schedule = vm.spec.snapshots;
  if (!schedule) return { surplus: [] };
  const newestFirst = taken.toSorted((a, b) => numberOf(b) - numberOf(a));
  const [newest] = newestFirst;
  const live = newestFirst.filter((snapshot) => !isDeleting(snapshot));
  const good = live.filter(isReady);
  const failed = live.filter(({ status }) => status?.phase === "Failed" && !status.content);
  const surplus = [...good.slice(schedule.keep), ...failed.filter((snapshot) => snapshot !== newest)];

  const isSaving = live.some((snapshot) => !snapshot.status?.content && !failed.includes(snapshot));
  const ageMs = newest ? Math.abs(wallMs - Date.parse(newest.metadata.creationTimestamp)) : Number.POSITIVE_INFINITY;
  // A VM that is not running does not change, and more Snapshots of it would only push the useful ones out.
  const isDue = isReady(vm) && !rollbackUnderWay(vm) && !isSaving && ageMs >= schedule.everySeconds * 1000;
  return {
    next: isDue ? (newest ? numberOf(newest) : 0) + 1 : undefined,
    surplus: surplus.filter(({ status }) => !status?.usedBy),
  };
}

function isKept(snapshot: Snapshot | undefined, vmUID: string): boolean {
  return snapshot !== undefined && snapshot.metadata.labels?.[LABELS.scheduledFor] !== vmUID;
}

export function startSnapshotSchedules(context: ManagerContext): void {
  const { api, clock, snapshots, vms } = context;
  const withSchedule = vms.index((vm) => [
    vm.spec.snapshots && !isDeleting(vm) && !isUnclaimed(vm) ? SCHEDULED : undefined,
  ]);
  const takenOf = snapshots.index(({ metadata }) => [metadata.labels?.[LABELS.scheduledFor]]);
  /** The VMs that have had an Event about a Snapshot that the API server refused. */
  const refused = new Set<string>();
  vms.onChange(({ metadata }, _previous, gone) => gone && refused.delete(metadata.uid));

  async function follow(vm: VirtualMachine): Promise<void> {
    const { workspace, metadata } = vm;
    const { namespace, uid } = metadata;
    // Anyone can put that label on a Snapshot of their own.
    const cached = takenOf(uid).filter((each) => each.workspace === workspace && each.metadata.namespace === namespace);
    const suspected = planSchedule(vm, cached, clock.now());
    if (suspected.next === undefined && suspected.surplus.length === 0) return;

    const labels = { [LABELS.scheduledFor]: uid };
    const { items } = await api.list(Snapshots, { workspace, namespace, labels });
    const latest = await api.get(vms.kind, keyOf(vm));
    if (latest?.metadata.uid !== uid) return;
    const { next, surplus } = planSchedule(latest, items, clock.now());
    for (const snapshot of surplus) await api.delete(Snapshots, snapshot);
    if (next === undefined) return;
    // One that was taken out of the schedule keeps its name.
    let number = next;
    while (isKept(snapshots.get(beside(vm, childName(vm, `${number}`))), uid)) number++;
    try {
      await api.create(Snapshots, {
        workspace,
        metadata: { name: childName(vm, `${number}`), namespace, labels, finalizers: [FINALIZERS.snapshot] },
        spec: { virtualMachine: metadata.name, memory: latest.spec.snapshots?.memory },
      });
      refused.delete(uid);
    } catch (error) {
      if (!isApiError(error, "Forbidden")) throw error;
      if (!refused.has(uid)) recordEvent(context, vm, warning("Refused", `no Snapshot was taken: ${messageOf(error)}`));
      refused.add(uid);
    }
  }

  startPeriodic(context, { name: "snapshot schedules", firstMs: EVERY_MS, everyMs: EVERY_MS }, () =>
    sweepEach(withSchedule(SCHEDULED), follow),
  );
}
