import { isDeleting } from "../../api/meta.ts";
import { ANNOTATIONS } from "../../api/names.ts";
import { normal } from "../../kube/events.ts";
import { decideRun } from "./decide-run.ts";
import { decideStart } from "./decide-start.ts";
import { nextExpiry } from "./expiry.ts";
import type { SeenMachine } from "./observe.ts";
import { deleteRuns, lasting, type MachineDecision, notReady, whereabouts } from "./report.ts";
import { releaseVolumes } from "./volumes.ts";

export function decideMachine(seen: SeenMachine): MachineDecision {
  const { vm, strays } = seen;
  if (isDeleting(vm)) {
    const decision = decideDeletion(seen);
    return { ...decision, actions: [...(decision.actions ?? []), ...releaseVolumes(seen, decision.status)] };
  }
  // What deletes a VM may have been edited since the backup, and deletion takes the disk.
  const restored = seen.host?.metadata.annotations?.[ANNOTATIONS.restored] !== undefined;
  const expiry = restored ? undefined : nextExpiry(vm, seen);
  if (expiry && expiry.leftMs <= 0) {
    const status = { ...vm.status, message: expiry.why };
    return { status, actions: [{ do: "deleteSelf" }], event: normal("Expired", expiry.why) };
  }
  const decision = decideLife(seen);
  const actions = (decision.actions ?? []).filter((action) => !restored || action.do !== "deleteSelf");
  const rechecks = [decision.recheckMs, expiry?.leftMs].filter((ms) => ms !== undefined);
  return {
    ...decision,
    actions: [...deleteRuns(seen, strays), ...actions, ...releaseVolumes(seen, decision.status)],
    recheckMs: rechecks.length > 0 ? Math.min(...rechecks) : undefined,
  };
}

function decideLife(seen: SeenMachine): MachineDecision {
  const { vm, strays } = seen;
  if (vm.status?.run) return decideRun(seen, vm.status.run);
  if (strays.length > 0)
    return { status: notReady(lasting(seen), "Stopping", "Stopping", "waiting for an earlier run to end") };
  if (vm.spec.action === "start") return decideStart(seen);
  const status = notReady({ ...lasting(seen), failures: undefined }, "Stopped", "Stopped", "spec.action is stop");
  return {
    status,
    actions: vm.spec.deleteOnStop && status.runs ? [{ do: "deleteSelf" }] : [],
    event: vm.status?.phase === "Stopping" ? normal("Stopped", "the guest has stopped") : undefined,
  };
}

function decideDeletion(seen: SeenMachine): MachineDecision {
  const { vm, microVM, strays, root } = seen;
  const runs = microVM ? [microVM, ...strays] : strays;
  const run = vm.status?.run;
  if (runs[0]) {
    const status = { ...lasting(seen), ...(run && whereabouts(seen, run)) };
    const message = `waiting for MicroVM "${runs[0].metadata.name}" in ${runs[0].metadata.namespace} to end`;
    return { status: notReady(status, "Terminating", "Terminating", message), actions: deleteRuns(seen, runs) };
  }
  if (!root) return { status: vm.status ?? {}, release: true };
  const status = notReady(
    lasting(seen),
    "Terminating",
    "Terminating",
    `waiting for Volume "${root.metadata.name}" to go`,
  );
  return { status, actions: isDeleting(root) ? [] : [{ do: "deleteRoot", root }] };
}
