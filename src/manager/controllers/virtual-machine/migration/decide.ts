// An active migration. One write of the VM's status, from Copying to Switched, hands the disks to the target. Before
// that write only the source may run the guest, and after it only the target.

import { agentOf, hasEnded, isUnreachable } from "../../../../api/health.ts";
import { type Condition, condition, conditionOf, isCurrent, isDeleting, isReady } from "../../../../api/meta.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { MigrationState } from "../../../../api/v1alpha1/migration.ts";
import type { VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { GIB } from "../../../../system/quantity.ts";
import { deleteRuns, type VMAction, type VMDecision } from "../decision.ts";
import type { ObservedVM } from "../observe.ts";
import { runSecretData } from "../stages/create-run.ts";
import { baseStatus, notReady, type StatusInput } from "../status.ts";
import { claimVolumes } from "../volumes.ts";
import type { ActiveMigration } from "./observe.ts";
import { type RollbackInput, rollbackCause } from "./rollback-cause.ts";

export type MigratingInput = StatusInput & Pick<ObservedVM, "microVM">;
type Input = MigratingInput & RollbackInput & Pick<ObservedVM, "otherRuns" | "secret" | "inputs">;

export function decideMigration(observed: Input, migration: ActiveMigration): VMDecision {
  const { move } = migration;
  if (move.phase === "Switched") return finish(observed, migration);
  if (move.phase === "RollingBack") return rollBack(observed, migration);

  const spentMs = elapsedMs(move.since, observed.now);
  // Another machine's clock can't be compared, so the deadline begins again.
  if (spentMs === undefined) return { status: migratingStatus(observed, { ...move, since: observed.now }) };
  const seconds = deadlineSeconds(observed, migration);
  const late =
    spentMs >= seconds * 1000
      ? `it was not done in ${seconds} s (${move.message}); raise spec.migrationDeadlineSeconds`
      : undefined;
  const failure = rollbackCause(observed, migration) ?? late;
  if (failure) return { status: migratingStatus(observed, { ...move, phase: "RollingBack", message: failure }) };
  const step = move.live
    ? (copyDisks(observed, migration) ?? sendGuest(observed, migration))
    : (quiesce(observed, migration) ?? copyDisks(observed, migration));
  return { ...(step ?? handOver(observed, migration)), recheckMs: seconds * 1000 - spentMs };
}

function deadlineSeconds({ vm }: Input, { move, volumes }: ActiveMigration): number {
  const bytes = volumes.reduce((sum, { volume }) => sum + (volume.status?.sizeBytes ?? 0), move.memoryBytes);
  return vm.spec.migrationDeadlineSeconds ?? 600 + 60 * Math.ceil(bytes / GIB);
}

export function migratingStatus(observed: MigratingInput, move: MigrationState): VirtualMachineStatus {
  const message = `${move.phase === "RollingBack" ? "rolling back" : `moving to host "${move.to}"`}: ${move.message}`;
  if (!move.live) return notReady({ ...baseStatus(observed), move }, "Migrating", "Migrating", message);
  const { status = {} } = observed.vm;
  const unreachable =
    isUnreachable(observed.host) && condition("Ready", "Unknown", "HostSilent", `host "${status.hostName}" is silent`);
  const ready = unreachable || (move.phase !== "Switched" && conditionOf(observed.microVM?.status, "Ready"));
  const conditions = status.conditions?.map((each): Condition => (each.type === "Ready" && ready) || each);
  return { ...status, phase: "Migrating", message, move, conditions };
}

function waiting(observed: Input, move: MigrationState, message: string, ...actions: VMAction[]): VMDecision {
  return { status: migratingStatus(observed, { ...move, message }), actions };
}

/** For a cold migration: ends the run, and claims the Volumes. */
function quiesce(observed: Input, { move, volumes }: ActiveMigration): VMDecision | undefined {
  const { vm, microVM, otherRuns, now } = observed;
  const run = vm.status?.run;
  const stopping = waiting(observed, move, "stopping the guest", ...deleteRuns(observed, microVM ? [microVM] : []));
  if (run && !run.end) {
    const end = { cause: "Requested", message: `it moves to host "${move.to}"`, at: now } as const;
    return { ...stopping, status: { ...stopping.status, run: { ...run, end } } };
  }
  if (microVM || otherRuns.length > 0) return stopping;
  const data = volumes
    .map(({ volume }) => volume)
    .filter(({ metadata }) => metadata.uid !== observed.root?.metadata.uid);
  const claims = claimVolumes(data, move.from);
  return claims.length > 0 ? waiting(observed, move, "claiming its Volumes", ...claims) : undefined;
}

function copyDisks(observed: Input, { move, volumes }: ActiveMigration): VMDecision | undefined {
  const actions: VMAction[] = [];
  let message: string | undefined;
  for (const { volume, disk, copy } of volumes) {
    const own = copy?.spec.volume?.arrival?.move === move.name;
    if (own && isReady(copy)) continue;
    message ??=
      copy && !own
        ? "waiting for an earlier copy of a disk to be removed"
        : `Volume "${volume.metadata.name}": ${copy?.status?.message ?? "being prepared"}`;
    const hostName = volume.status?.hostName;
    const from = hostName ? agentOf(observed.hostNamed(hostName)) : undefined;
    if (copy || !disk || !from) continue;
    if (!move.live && disk.spec.volume?.readableBy !== move.to) actions.push({ do: "offerDisk", disk, to: move.to });
    actions.push({
      do: "copyDisk",
      disk,
      to: move.to,
      arrival: { move: move.name, vm: observed.vm.metadata.name, from, live: move.live },
    });
  }
  return message === undefined ? undefined : waiting(observed, move, message, ...actions);
}

function sendGuest(
  observed: Input,
  { move, source, target, sourceSecret, targetSecret }: ActiveMigration,
): VMDecision | undefined {
  const to = agentOf(observed.hostNamed(move.to));
  const secretData = sourceSecret?.data ?? runSecretData(observed);
  const starting = (...actions: VMAction[]): VMDecision =>
    waiting(observed, move, target?.status?.message ?? "starting the VMM", ...actions);
  if (!source || !to || !move.targetRun) return starting();
  if (!target) {
    const spec = {
      ...source.spec,
      secret: move.targetRun,
      incoming: { from: move.from, resume: false },
      outgoing: undefined,
      resume: undefined,
    };
    return secretData
      ? starting({ do: "createRun", run: { name: move.targetRun, hostName: move.to }, spec, secretData })
      : starting();
  }
  const arrival = target.status?.transfer;
  const departure = source.status?.transfer;
  if (!arrival)
    return !targetSecret && secretData ? starting({ do: "copySecret", microVM: target, secretData }) : starting();
  if (!source.spec.outgoing)
    return starting({ do: "setOutgoing", microVM: source, outgoing: { to, uid: target.metadata.uid } });
  if (departure?.stage === "Sent" && arrival.stage === "Received") return undefined;
  // An unchanged message costs no write, which matters while the guest is paused.
  return waiting(observed, move, departure?.message ?? move.message);
}

function handOver(observed: Input, { move, target }: ActiveMigration): VMDecision {
  const status = migratingStatus(observed, { ...move, phase: "Switched", message: "switching over" });
  if (!target || !status.run) return { status };
  const { name, uid } = target.metadata;
  const agent = agentOf(observed.hostNamed(move.to));
  const runLocation = { hostName: move.to, hostIP: agent?.address, microVM: name, agent, ports: target.status?.ports };
  return {
    status: { ...status, ...runLocation, run: { ...status.run, name, uid, hostName: move.to } },
    actions: [{ do: "resumeRun", microVM: target }],
    skipsCleanup: true,
  };
}

function finish(observed: Input, { move, target, volumes }: ActiveMigration): VMDecision {
  const ours = target?.metadata.uid === observed.vm.status?.run?.uid ? target : undefined;
  const status = migratingStatus(observed, move);
  if (ours && !ours.spec.incoming?.resume)
    return { status, actions: [{ do: "resumeRun", microVM: ours }], skipsCleanup: true };
  if (isStillTransferring(observed, ours, move.to)) return { status, skipsCleanup: true };
  const actions = volumes
    .filter(({ volume }) => volume.status?.hostName !== move.to)
    .map(({ volume }): VMAction => ({ do: "handVolume", volume, hostName: move.to }));
  if (actions.length > 0) return { status, actions };
  const message = `moved from host "${move.from}" to "${move.to}"`;
  return {
    status: endedStatus(observed, { ...move, phase: "Succeeded", message }, move.to),
    event: normal("Moved", message),
  };
}

function rollBack(observed: Input, { move, source, volumes }: ActiveMigration): VMDecision {
  const actions: VMAction[] = [
    ...(source?.spec.outgoing ? [{ do: "setOutgoing", microVM: source } as const] : []),
    ...volumes.flatMap(({ disk }): VMAction[] => (disk?.spec.volume?.readableBy ? [{ do: "offerDisk", disk }] : [])),
  ];
  if (actions.length > 0 || isStillTransferring(observed, source, move.from))
    return { status: migratingStatus(observed, move), actions };
  const message = `the move to host "${move.to}" failed: ${move.message}`;
  return {
    status: { ...endedStatus(observed, { ...move, phase: "Failed", message }, move.from), message },
    event: warning("MoveFailed", message),
  };
}

/** A guest that a cold migration stopped keeps its reservation until it has started again. */
function endedStatus(observed: Input, move: MigrationState, hostName: string): VirtualMachineStatus {
  const { memoryBytes, live } = move;
  const hadReservation = move.phase === "Succeeded" || observed.vm.status?.run?.end !== undefined;
  const reservation = !live && memoryBytes > 0 && hadReservation ? { hostName, memoryBytes } : undefined;
  return { ...migratingStatus(observed, { ...move, since: observed.now }), reservation };
}

/**
 * Whether a run has yet to resume its guest. Its agent needs nothing more from the manager, so a hung VMM or an
 * unreachable host is not waited for.
 */
function isStillTransferring(observed: Input, microVM: MicroVM | undefined, host: string): boolean {
  if (!microVM || hasEnded(microVM) || isDeleting(microVM) || isUnreachable(observed.hostNamed(host))) return false;
  const hung = conditionOf(microVM.status, "Ready")?.status === "Unknown";
  return !isCurrent(microVM) || (microVM.status?.transfer !== undefined && !hung);
}
