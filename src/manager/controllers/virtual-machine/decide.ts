import { openRequest } from "../../../api/active-migration.ts";
import { isRestored } from "../../../api/health.ts";
import { isDeleting, isReady } from "../../../api/meta.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import { normal } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import { decideRun } from "./decide-run.ts";
import { blocked, decideStart } from "./decide-start.ts";
import { nextExpiry } from "./expiry.ts";
import { migratable, planMigration } from "./migration/begin.ts";
import { decideMigration, moving } from "./migration/decide.ts";
import { recordMigration } from "./migration/record.ts";
import type { ObservedVM } from "./observe.ts";
import { deleteRuns, lacksSettings, notReady, persistent, runLocation, type VMDecision } from "./report.ts";
import { releaseVolumes } from "./volumes.ts";

export function decideVM(observed: ObservedVM): VMDecision {
  const { vm, orphans, migration } = observed;
  if (isDeleting(vm) && !migration) {
    const decision = decideDeletion(observed);
    return { ...decision, actions: [...(decision.actions ?? []), ...releaseVolumes(observed, decision.status)] };
  }
  // What deletes a VM may have been edited since the backup, and deletion takes the disk.
  const restored = isRestored(observed.host);
  const expiry = restored || isDeleting(vm) ? undefined : nextExpiry(vm, observed);
  if (expiry && expiry.leftMs <= 0) {
    const status = { ...vm.status, message: expiry.why };
    return { status, actions: [{ do: "deleteSelf" }], event: normal("Expired", expiry.why) };
  }
  if (observed.inheritance && lacksSettings(observed)) {
    const status = notReady(persistent(observed), "Pending", "Preparing", "taking its source's settings");
    return { status, transient: true, actions: [{ do: "inherit", spec: observed.inheritance.patch }] };
  }
  const decision = migration ? decideMigration(observed, migration) : decideRequest(observed);
  if (decision.paused) return decision;
  const actions = (decision.actions ?? []).filter((action) => !restored || action.do !== "deleteSelf");
  return {
    ...decision,
    actions: [
      ...deleteRuns(observed, orphans),
      ...actions,
      ...releaseVolumes(observed, decision.status),
      ...recordMigration(observed, decision.status.move),
    ],
    recheckMs: soonest(decision.recheckMs, expiry?.leftMs),
  };
}

/** Begins a move if one is wanted and can be made. Otherwise life goes on, and says why it can't. */
function decideRequest(observed: ObservedVM): VMDecision {
  const { vm, request } = observed;
  const { run, move, runs = 0 } = vm.status ?? {};
  const life = decideLife(observed);
  // A change in its run is recorded first, and so is the end of its last move.
  const settled =
    life.status.run?.uid === run?.uid &&
    !life.status.run?.end === !run?.end &&
    recordMigration(observed, move).length === 0;
  const plan = request && settled ? planMigration(observed, request) : undefined;
  const refusal = isBlocker(plan) ? plan : undefined;
  const asked = settled ? openRequest(vm) : undefined;
  const answered = asked ? { request: asked.request, refusal: refusal?.message } : vm.status?.answered;
  if (plan && !isBlocker(plan)) {
    const status = { ...moving(observed, plan), answered, runs: plan.live ? runs + 1 : vm.status?.runs };
    return { status, event: normal("Moving", `from host "${plan.from}" to "${plan.to}"`) };
  }
  const lasts = request?.cause === "Request" ? undefined : refusal;
  const decision = lasts && !run && vm.spec.action === "start" ? blocked(observed, lasts) : life;
  const conditions = [...(decision.status.conditions ?? []), ...migratable(observed, lasts)];
  const message = (isReady(decision) ? lasts?.message : undefined) ?? decision.status.message ?? lasts?.message;
  return {
    ...decision,
    transient: decision.transient && !asked,
    status: { ...decision.status, message, answered, conditions },
    recheckMs: decision.recheckMs ?? lasts?.retryMs,
  };
}

function decideLife(observed: ObservedVM): VMDecision {
  const { vm, orphans } = observed;
  if (vm.status?.run) return decideRun(observed, vm.status.run);
  if (orphans.length > 0)
    return {
      status: notReady(
        { ...persistent(observed), reservation: vm.status?.reservation },
        "Stopping",
        "Stopping",
        "waiting for an earlier run to end",
      ),
    };
  if (vm.spec.action === "start") return decideStart(observed);
  const status = notReady(
    { ...persistent(observed), failures: undefined },
    "Stopped",
    "Stopped",
    "spec.action is stop",
  );
  return {
    status,
    actions: vm.spec.deleteOnStop && status.runs ? [{ do: "deleteSelf" }] : [],
    event: vm.status?.phase === "Stopping" ? normal("Stopped", "the guest has stopped") : undefined,
  };
}

function decideDeletion(observed: ObservedVM): VMDecision {
  const { vm, microVM, orphans, root } = observed;
  const runs = [...new Set([...(microVM ? [microVM] : []), ...orphans, ...observed.fencedOff])];
  const run = vm.status?.run;
  if (runs[0]) {
    const status = { ...persistent(observed), ...(run && runLocation(observed, run)) };
    const message = `waiting for MicroVM "${runs[0].metadata.name}" in ${runs[0].metadata.namespace} to end`;
    return { status: notReady(status, "Terminating", "Terminating", message), actions: deleteRuns(observed, runs) };
  }
  if (!root) return { status: vm.status ?? {}, release: true };
  const status = notReady(
    persistent(observed),
    "Terminating",
    "Terminating",
    `waiting for Volume "${root.metadata.name}" to go`,
  );
  return { status, actions: isDeleting(root) ? [] : [{ do: "deleteRoot", root }] };
}
