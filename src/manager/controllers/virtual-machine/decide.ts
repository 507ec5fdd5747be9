import { openRequest } from "../../../api/active-migration.ts";
import { isRestored } from "../../../api/health.ts";
import { isDeleting, isReady } from "../../../api/meta.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import { normal } from "../../../kube/runtime/events.ts";
import { isObstacle } from "../../blocker.ts";
import { decideRun } from "./decide-run.ts";
import { blocked, decideStart } from "./decide-start.ts";
import { nextExpiry } from "./expiry.ts";
import { migratable, planMove } from "./migration/begin.ts";
import { decideMove, moving } from "./migration/decide.ts";
import { recordMove } from "./migration/record.ts";
import type { SeenMachine } from "./observe.ts";
import { deleteRuns, lacksSettings, lasting, type MachineDecision, notReady, whereabouts } from "./report.ts";
import { releaseVolumes } from "./volumes.ts";

export function decideMachine(seen: SeenMachine): MachineDecision {
  const { vm, strays, transit } = seen;
  if (isDeleting(vm) && !transit) {
    const decision = decideDeletion(seen);
    return { ...decision, actions: [...(decision.actions ?? []), ...releaseVolumes(seen, decision.status)] };
  }
  // What deletes a VM may have been edited since the backup, and deletion takes the disk.
  const restored = isRestored(seen.host);
  const expiry = restored || isDeleting(vm) ? undefined : nextExpiry(vm, seen);
  if (expiry && expiry.leftMs <= 0) {
    const status = { ...vm.status, message: expiry.why };
    return { status, actions: [{ do: "deleteSelf" }], event: normal("Expired", expiry.why) };
  }
  if (seen.inheritance && lacksSettings(seen)) {
    const status = notReady(lasting(seen), "Pending", "Preparing", "taking its source's settings");
    return { status, passing: true, actions: [{ do: "inherit", spec: seen.inheritance.patch }] };
  }
  const decision = transit ? decideMove(seen, transit) : decideWish(seen);
  if (decision.paused) return decision;
  const actions = (decision.actions ?? []).filter((action) => !restored || action.do !== "deleteSelf");
  return {
    ...decision,
    actions: [
      ...deleteRuns(seen, strays),
      ...actions,
      ...releaseVolumes(seen, decision.status),
      ...recordMove(seen, decision.status.move),
    ],
    recheckMs: soonest(decision.recheckMs, expiry?.leftMs),
  };
}

/** Begins a move if one is wanted and can be made. Otherwise life goes on, and says why it can't. */
function decideWish(seen: SeenMachine): MachineDecision {
  const { vm, wish } = seen;
  const { run, move, runs = 0 } = vm.status ?? {};
  const life = decideLife(seen);
  // A change in its run is recorded first, and so is the end of its last move.
  const settled =
    life.status.run?.uid === run?.uid && !life.status.run?.end === !run?.end && recordMove(seen, move).length === 0;
  const plan = wish && settled ? planMove(seen, wish) : undefined;
  const refusal = isObstacle(plan) ? plan : undefined;
  const asked = settled ? openRequest(vm) : undefined;
  const answered = asked ? { request: asked.request, refusal: refusal?.message } : vm.status?.answered;
  if (plan && !isObstacle(plan)) {
    const status = { ...moving(seen, plan), answered, runs: plan.live ? runs + 1 : vm.status?.runs };
    return { status, event: normal("Moving", `from host "${plan.from}" to "${plan.to}"`) };
  }
  const lasts = wish?.cause === "Request" ? undefined : refusal;
  const decision = lasts && !run && vm.spec.action === "start" ? blocked(seen, lasts) : life;
  const conditions = [...(decision.status.conditions ?? []), ...migratable(seen, lasts)];
  const message = (isReady(decision) ? lasts?.message : undefined) ?? decision.status.message ?? lasts?.message;
  return {
    ...decision,
    passing: decision.passing && !asked,
    status: { ...decision.status, message, answered, conditions },
    recheckMs: decision.recheckMs ?? lasts?.retryMs,
  };
}

function decideLife(seen: SeenMachine): MachineDecision {
  const { vm, strays } = seen;
  if (vm.status?.run) return decideRun(seen, vm.status.run);
  if (strays.length > 0)
    return {
      status: notReady(
        { ...lasting(seen), reservation: vm.status?.reservation },
        "Stopping",
        "Stopping",
        "waiting for an earlier run to end",
      ),
    };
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
  const runs = [...new Set([...(microVM ? [microVM] : []), ...strays, ...seen.harmless])];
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
