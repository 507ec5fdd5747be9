// The reasons to roll a migration back before its switch.

import { openRequest } from "../../../../api/active-migration.ts";
import { hasEnded, isUnreachable } from "../../../../api/health.ts";
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import { ANNOTATIONS } from "../../../../api/names.ts";
import type { ObservedVM } from "../observe.ts";
import { type VolumesInput, volumeBlocker } from "../volumes.ts";
import type { ActiveMigration } from "./observe.ts";

export type RollbackInput = VolumesInput & Pick<ObservedVM, "hostNamed">;

export function rollbackCause(observed: RollbackInput, migration: ActiveMigration): string | undefined {
  const { move } = migration;
  const unreachable = [move.from, move.to].find(
    (name) => isUnreachable(observed.hostNamed(name)) || observed.hostNamed(name)?.spec.fence,
  );
  if (unreachable) return `host "${unreachable}" is silent`;
  return (
    cancellation(observed, migration) ??
    diskFailure(migration) ??
    (move.live ? runFailure(observed, migration) : volumeBlocker(observed)?.message)
  );
}

function cancellation({ vm, hostNamed }: RollbackInput, { move }: ActiveMigration): string | undefined {
  const { hostName, action, restartKey } = vm.spec;
  if (isDeleting(vm)) return "the VM is being deleted";
  if (hostName !== move.to && (hostName || move.cause === "HostName"))
    return "it was called off, since spec.hostName changed";
  if (move.cause === "Request" && vm.metadata.annotations?.[ANNOTATIONS.migrate] !== move.request)
    return "it was called off";
  if ((openRequest(vm)?.to ?? move.to) !== move.to) return "it was called off";
  if (move.cause === "Drain" && !hostNamed(move.from)?.spec.drain) return "the drain was called off";
  if (move.memoryBytes > 0 && action === "stop") return "spec.action is stop";
  return move.live && restartKey !== vm.status?.run?.restartKey ? "restartKey changed" : undefined;
}

function diskFailure({ move, volumes }: ActiveMigration): string | undefined {
  if (volumes.length < move.volumes.length) return "one of its Volumes is gone";
  for (const { volume, disk, copy } of volumes) {
    const subject = `Volume "${volume.metadata.name}"`;
    if (disk && (isDeleting(disk) || disk.status?.phase === "Failed"))
      return `${subject}: ${disk.status?.message ?? "its Disk was deleted"}`;
    if (copy?.spec.volume?.arrival?.move !== move.name) continue;
    if (isDeleting(copy)) return `the copy of ${subject} was deleted`;
    const failed = copy.status?.phase === "Failed" || conditionOf(copy.status, "Ready")?.reason === "Unreachable";
    if (failed) return `${subject}: ${copy.status?.message}`;
  }
  return undefined;
}

function runFailure({ vm }: RollbackInput, { source, target }: ActiveMigration): string | undefined {
  if (!source || isDeleting(source) || source.metadata.uid !== vm.status?.run?.uid)
    return "the guest's MicroVM was deleted";
  if (hasEnded(source)) return source.status?.message;
  if (target && hasEnded(target)) return `on the target, ${target.status?.message}`;
  if (source.status?.transfer?.stage === "Failed") return source.status.transfer.message;
  // The guest is paused, so an unreachable target fails the migration now instead of at the deadline.
  const unreachable = conditionOf(target?.status, "Ready")?.status === "Unknown";
  if (unreachable && source.status?.transfer?.stage === "Sent") return `on the target, ${target?.status?.message}`;
  const { outgoing } = source.spec;
  const replaced = outgoing && outgoing.uid !== target?.metadata.uid;
  return replaced || (target && isDeleting(target)) ? "the target's MicroVM was deleted" : undefined;
}
