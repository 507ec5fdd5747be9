// The decision for a VirtualMachine, as a row of stages. Each names the observations that it reads in its input type.

import { isRestored } from "../../../api/health.ts";
import { isDeleting } from "../../../api/meta.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import { deleteRuns, type VMDecision } from "./decision.ts";
import { withOutcome } from "./exit-codes.ts";
import { decideMigration } from "./migration/decide.ts";
import { recordMigration } from "./migration/record.ts";
import type { ObservedVM } from "./observe.ts";
import { decideRollback } from "./rollback/decide.ts";
import { decideDeletion } from "./stages/deletion.ts";
import { decideExpiry, nextExpiry } from "./stages/expiry.ts";
import { decideInheritance } from "./stages/inheritance.ts";
import { decideRequest } from "./stages/migration-request.ts";
import { decideRestoredDisks } from "./stages/restored-disks.ts";
import { decideRun } from "./stages/run.ts";
import { decideStart } from "./stages/start.ts";
import { decideStopped, waitForEarlierRuns } from "./stages/stopped.ts";
import { releaseVolumes } from "./volumes.ts";

export function decideVM(observed: ObservedVM): VMDecision {
  const { vm, migration } = observed;
  // A migration that is under way is finished or rolled back first, even for a VM that is being deleted.
  if (isDeleting(vm) && !migration) return decideDeletion(observed);
  const early = decideExpiry(observed) ?? decideInheritance(observed);
  if (early) return early;
  const decision = withOutcome(vm, migration ? decideMigration(observed, migration) : decideOnHost(observed));
  return decision.skipsCleanup ? decision : withCleanup(observed, decision);
}

/** A migration does not begin while a rollback is asked for or under way. */
function decideOnHost(observed: ObservedVM): VMDecision {
  const { rollback } = observed;
  const withoutRollback = (): VMDecision =>
    decideRequest(rollback ? { ...observed, request: undefined } : observed, decideLife(observed));
  return rollback ? decideRollback(observed, rollback, withoutRollback) : withoutRollback();
}

/** What the VM does if it stays on its host. */
function decideLife(observed: ObservedVM): VMDecision {
  const { vm, otherRuns, origin } = observed;
  if (vm.status?.run) return decideRun(observed, vm.status.run);
  if (otherRuns.length > 0) return waitForEarlierRuns(observed);
  if (origin?.isFromBackup && !vm.status?.forked) return decideRestoredDisks(observed, origin);
  return vm.spec.action === "stop" ? decideStopped(observed) : decideStart(observed);
}

/** Adds the work that follows from any status: ending other runs, freeing Volumes, and keeping the Migration records. */
function withCleanup(observed: ObservedVM, decision: VMDecision): VMDecision {
  // After a restore, deleteOnStop may be a setting that was removed since the backup.
  const mayDeleteSelf = !isRestored(observed.host);
  const actions = (decision.actions ?? []).filter((action) => mayDeleteSelf || action.do !== "deleteSelf");
  return {
    ...decision,
    actions: [
      ...deleteRuns(observed, observed.otherRuns),
      ...actions,
      ...releaseVolumes(observed, decision.status),
      ...recordMigration(observed, decision.status.move),
    ],
    recheckMs: soonest(decision.recheckMs, nextExpiry(observed)?.leftMs),
  };
}
