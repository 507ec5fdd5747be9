// Begins a migration if one is requested and can be made. Otherwise the VM's life goes on, and its status says why it stays.

import { openRequest } from "../../../../api/active-migration.ts";
import { isReady } from "../../../../api/meta.ts";
import { normal } from "../../../../kube/runtime/events.ts";
import { isBlocker } from "../../../blocker.ts";
import type { VMDecision } from "../decision.ts";
import { migratable, type PlanInput, planMigration } from "../migration/begin.ts";
import { type MigratingInput, migratingStatus } from "../migration/decide.ts";
import { recordMigration } from "../migration/record.ts";
import type { ObservedVM } from "../observe.ts";
import { mayBeIdle } from "./pause.ts";
import { type BlockedInput, blocked } from "./start.ts";

type Input = PlanInput & MigratingInput & BlockedInput & Pick<ObservedVM, "request" | "migrations" | "rollback">;

/** `life` is the decision for a VM that stays where it is. */
export function decideRequest(input: Input, life: VMDecision): VMDecision {
  const { vm, request } = input;
  const { run, runs = 0 } = vm.status ?? {};
  const settled = isSettled(input, life);
  const plan = request && settled ? planMigration(input, request) : undefined;
  const refusal = isBlocker(plan) ? plan : undefined;
  const command = settled && !input.rollback ? openRequest(vm) : undefined;
  const answered = command ? { request: command.request, refusal: refusal?.message } : vm.status?.answered;
  if (plan && !isBlocker(plan)) {
    const status = { ...migratingStatus(input, plan), answered, runs: plan.live ? runs + 1 : vm.status?.runs };
    return { status, event: normal("Moving", `from host "${plan.from}" to "${plan.to}"`) };
  }
  // "hearth migrate" is answered once. A request from a drain or the spec persists, so its refusal stays in the status.
  const persistentRefusal = request?.cause === "Request" ? undefined : refusal;
  const decision = persistentRefusal && !run && vm.spec.action !== "stop" ? blocked(input, persistentRefusal) : life;
  const conditions = [...(decision.status.conditions ?? []), ...migratable(input, persistentRefusal)];
  const message =
    (isReady(decision) ? persistentRefusal?.message : undefined) ??
    decision.status.message ??
    persistentRefusal?.message;
  return {
    ...decision,
    transient: decision.transient && !command,
    status: { ...decision.status, message, answered, conditions },
    recheckMs: decision.recheckMs ?? persistentRefusal?.retryMs,
  };
}

/** A change in the VM's run is recorded before a migration begins, and so is the end of its last migration. */
function isSettled(input: Input, life: VMDecision): boolean {
  const { run, move } = input.vm.status ?? {};
  const next = life.status.run;
  // An idle guest is woken first.
  if (input.request && next && !next.end && input.microVM && mayBeIdle(input.vm, input.microVM)) return false;
  return next?.uid === run?.uid && !next?.end === !run?.end && recordMigration(input, move).length === 0;
}
