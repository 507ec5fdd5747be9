// A move under way. One write of the VM's status, from Copying to Switched, gives the target the disks.
// Before it the source may go on, and after it only the target.

import { agentOf, hasEnded, isSilent } from "../../../../api/health.ts";
import { type Condition, condition, conditionOf, isCurrent, isDeleting, isReady } from "../../../../api/meta.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { Move } from "../../../../api/v1alpha1/migration.ts";
import type { VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { GIB } from "../../../../system/quantity.ts";
import { runSecretData } from "../decide-run.ts";
import type { SeenMachine } from "../observe.ts";
import { deleteRuns, lasting, type MachineAction, type MachineDecision, notReady } from "../report.ts";
import { claimVolumes } from "../volumes.ts";
import type { Transit } from "./observe.ts";
import { troubleWith } from "./trouble.ts";

export function decideMove(seen: SeenMachine, transit: Transit): MachineDecision {
  const { move } = transit;
  if (move.phase === "Switched") return finish(seen, transit);
  if (move.phase === "RollingBack") return rollBack(seen, transit);

  const spentMs = elapsedMs(move.since, seen.now);
  // Another machine's clock can't be compared, so the deadline begins again.
  if (spentMs === undefined) return { status: moving(seen, { ...move, since: seen.now }) };
  const seconds = deadlineSeconds(seen, transit);
  const late =
    spentMs >= seconds * 1000
      ? `it was not done in ${seconds} s (${move.message}); raise spec.migrationDeadlineSeconds`
      : undefined;
  const trouble = troubleWith(seen, transit) ?? late;
  if (trouble) return { status: moving(seen, { ...move, phase: "RollingBack", message: trouble }) };
  const step = move.live
    ? (copyDisks(seen, transit) ?? sendGuest(seen, transit))
    : (quiesce(seen, transit) ?? copyDisks(seen, transit));
  return { ...(step ?? handOver(seen, transit)), recheckMs: seconds * 1000 - spentMs };
}

function deadlineSeconds({ vm }: SeenMachine, { move, volumes }: Transit): number {
  const bytes = volumes.reduce((sum, { volume }) => sum + (volume.status?.sizeBytes ?? 0), move.memoryBytes);
  return vm.spec.migrationDeadlineSeconds ?? 600 + 60 * Math.ceil(bytes / GIB);
}

export function moving(seen: SeenMachine, move: Move): VirtualMachineStatus {
  const message = `${move.phase === "RollingBack" ? "rolling back" : `moving to host "${move.to}"`}: ${move.message}`;
  if (!move.live) return notReady({ ...lasting(seen), move }, "Migrating", "Migrating", message);
  const { status = {} } = seen.vm;
  const silent =
    isSilent(seen.host) && condition("Ready", "Unknown", "HostSilent", `host "${status.hostName}" is silent`);
  const ready = silent || (move.phase !== "Switched" && conditionOf(seen.microVM?.status, "Ready"));
  const conditions = status.conditions?.map((each): Condition => (each.type === "Ready" && ready) || each);
  return { ...status, phase: "Migrating", message, move, conditions };
}

function waiting(seen: SeenMachine, move: Move, message: string, ...actions: MachineAction[]): MachineDecision {
  return { status: moving(seen, { ...move, message }), actions };
}

/** For a cold move: ends the run, and claims the Volumes. */
function quiesce(seen: SeenMachine, { move, volumes }: Transit): MachineDecision | undefined {
  const { vm, microVM, strays, now } = seen;
  const run = vm.status?.run;
  const stopping = waiting(seen, move, "stopping the guest", ...deleteRuns(seen, microVM ? [microVM] : []));
  if (run && !run.end) {
    const end = { cause: "Requested", message: `it moves to host "${move.to}"`, at: now } as const;
    return { ...stopping, status: { ...stopping.status, run: { ...run, end } } };
  }
  if (microVM || strays.length > 0) return stopping;
  const data = volumes.map(({ volume }) => volume).filter(({ metadata }) => metadata.uid !== seen.root?.metadata.uid);
  const claims = claimVolumes(data, move.from);
  return claims.length > 0 ? waiting(seen, move, "claiming its Volumes", ...claims) : undefined;
}

function copyDisks(seen: SeenMachine, { move, volumes }: Transit): MachineDecision | undefined {
  const actions: MachineAction[] = [];
  let message: string | undefined;
  for (const { volume, disk, copy } of volumes) {
    const own = copy?.spec.volume?.arrival?.move === move.name;
    if (own && isReady(copy)) continue;
    message ??=
      copy && !own
        ? "waiting for an earlier copy of a disk to be removed"
        : `Volume "${volume.metadata.name}": ${copy?.status?.message ?? "being prepared"}`;
    const from = agentOf(seen.hostNamed(volume.status?.hostName ?? ""));
    if (copy || !disk || !from) continue;
    if (!move.live && disk.spec.volume?.readableBy !== move.to) actions.push({ do: "offerDisk", disk, to: move.to });
    actions.push({
      do: "copyDisk",
      disk,
      to: move.to,
      arrival: { move: move.name, vm: seen.vm.metadata.name, from, live: move.live },
    });
  }
  return message === undefined ? undefined : waiting(seen, move, message, ...actions);
}

function sendGuest(
  seen: SeenMachine,
  { move, source, target, sourceSecret, targetSecret }: Transit,
): MachineDecision | undefined {
  const to = agentOf(seen.hostNamed(move.to));
  const secretData = sourceSecret?.data ?? runSecretData(seen);
  const starting = (...actions: MachineAction[]): MachineDecision =>
    waiting(seen, move, target?.status?.message ?? "starting the VMM", ...actions);
  if (!source || !to || !move.targetRun) return starting();
  if (!target) {
    const spec = {
      ...source.spec,
      secret: move.targetRun,
      incoming: { from: move.from, resume: false },
      outgoing: undefined,
    };
    return secretData
      ? starting({ do: "createRun", run: { name: move.targetRun, hostName: move.to }, spec, secretData })
      : starting();
  }
  const [arrival, departure] = [target.status?.transfer, source.status?.transfer];
  if (!arrival)
    return !targetSecret && secretData ? starting({ do: "copySecret", microVM: target, secretData }) : starting();
  if (!source.spec.outgoing)
    return starting({ do: "setOutgoing", microVM: source, outgoing: { to, uid: target.metadata.uid } });
  if (departure?.stage === "Sent" && arrival.stage === "Received") return undefined;
  // An unchanged message costs no write, which matters while the guest is paused.
  return waiting(seen, move, departure?.message ?? move.message);
}

function handOver(seen: SeenMachine, { move, target }: Transit): MachineDecision {
  const status = moving(seen, { ...move, phase: "Switched", message: "switching over" });
  if (!target || !status.run) return { status };
  const { name, uid } = target.metadata;
  const agent = agentOf(seen.hostNamed(move.to));
  const whereabouts = { hostName: move.to, hostIP: agent?.address, microVM: name, agent, ports: target.status?.ports };
  return {
    status: { ...status, ...whereabouts, run: { ...status.run, name, uid, hostName: move.to } },
    actions: [{ do: "resumeRun", microVM: target }],
    paused: true,
  };
}

function finish(seen: SeenMachine, { move, target, volumes }: Transit): MachineDecision {
  const ours = target?.metadata.uid === seen.vm.status?.run?.uid ? target : undefined;
  const status = moving(seen, move);
  if (ours && !ours.spec.incoming?.resume)
    return { status, actions: [{ do: "resumeRun", microVM: ours }], paused: true };
  if (isBusy(seen, ours, move.to)) return { status, paused: true };
  const actions = volumes
    .filter(({ volume }) => volume.status?.hostName !== move.to)
    .map(({ volume }): MachineAction => ({ do: "handVolume", volume, hostName: move.to }));
  if (actions.length > 0) return { status, actions };
  const message = `moved from host "${move.from}" to "${move.to}"`;
  return {
    status: over(seen, { ...move, phase: "Succeeded", message }, move.to),
    event: normal("Moved", message),
  };
}

function rollBack(seen: SeenMachine, { move, source, volumes }: Transit): MachineDecision {
  const actions: MachineAction[] = [
    ...(source?.spec.outgoing ? [{ do: "setOutgoing", microVM: source } as const] : []),
    ...volumes.flatMap(({ disk }): MachineAction[] =>
      disk?.spec.volume?.readableBy ? [{ do: "offerDisk", disk }] : [],
    ),
  ];
  if (actions.length > 0 || isBusy(seen, source, move.from)) return { status: moving(seen, move), actions };
  const message = `the move to host "${move.to}" failed: ${move.message}`;
  return {
    status: { ...over(seen, { ...move, phase: "Failed", message }, move.from), message },
    event: warning("MoveFailed", message),
  };
}

/** A guest that a cold move stopped keeps its room until it has started again. */
function over(seen: SeenMachine, move: Move, hostName: string): VirtualMachineStatus {
  const { memoryBytes, live } = move;
  const hadRoom = move.phase === "Succeeded" || seen.vm.status?.run?.end !== undefined;
  const reservation = !live && memoryBytes > 0 && hadRoom ? { hostName, memoryBytes } : undefined;
  return { ...moving(seen, { ...move, since: seen.now }), reservation };
}

/** Whether a run has yet to let its guest go on. Its agent needs no more orders, so a hung VMM or a silent host is not waited for. */
function isBusy(seen: SeenMachine, microVM: MicroVM | undefined, host: string): boolean {
  if (!microVM || hasEnded(microVM) || isDeleting(microVM) || isSilent(seen.hostNamed(host))) return false;
  const hung = conditionOf(microVM.status, "Ready")?.status === "Unknown";
  return !isCurrent(microVM) || (microVM.status?.transfer !== undefined && !hung);
}
