// A rollback goes through Checking, Restoring and Resuming. It can be refused only in the first. In the second no guest
// runs until every disk has been replaced, so after a crash the VM is either as it was or as the Snapshot has it.

import { isCurrent, isReady } from "../../../../api/meta.ts";
import { reservationsOf } from "../../../../api/reservations.ts";
import type { ImageContent } from "../../../../api/v1alpha1/image-content.ts";
import type { Rollback, VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { isBlocker } from "../../../blocker.ts";
import { type DeleteRunsInput, deleteRuns, type VMAction, type VMDecision } from "../decision.ts";
import type { ObservedVM } from "../observe.ts";
import { baseStatus, notReady, runLocation, type StatusInput } from "../status.ts";
import { claimVolumes, type VolumesInput, volumeBlocker } from "../volumes.ts";
import { type CheckInput, checkRollback } from "./check.ts";
import type { ObservedRollback } from "./observe.ts";

type Input = StatusInput &
  CheckInput &
  VolumesInput &
  DeleteRunsInput &
  Pick<ObservedVM, "microVM" | "otherRuns" | "request">;

export function decideRollback(
  input: Input,
  observed: ObservedRollback,
  withoutRollback: () => VMDecision,
): VMDecision {
  const latest = input.vm.status?.rollback;
  if (latest?.phase === "Restoring") return restoreDisks(input, observed, latest);
  const decision = withoutRollback();
  if (observed.request)
    return withRollback(decision, { ...observed.request, number: (latest?.number ?? 0) + 1, phase: "Checking" });
  if (latest?.phase === "Checking") return check(input, observed, latest, decision);
  return latest && isOver(input, decision.status) ? finish(decision, latest) : decision;
}

function withRollback(decision: VMDecision, rollback: Rollback): VMDecision {
  return { ...decision, transient: false, status: { ...decision.status, rollback } };
}

function check(input: Input, observed: ObservedRollback, rollback: Rollback, usual: VMDecision): VMDecision {
  const { vm } = input;
  const verdict = checkRollback(input, observed);
  if (verdict.is === "Waiting") return withRollback(usual, { ...rollback, message: verdict.message });
  if (verdict.is !== "Possible") {
    const refused = withRollback(usual, { ...rollback, phase: "Refused", message: verdict.message });
    return { ...refused, event: warning("Refused", `it was not rolled back: ${verdict.message}`) };
  }
  const { volumes } = verdict;
  const accepted: Rollback = { ...rollback, phase: "Restoring", message: undefined, volumes, ports: vm.status?.ports };
  return { status: { ...restoring(input, "stopping the guest"), rollback: accepted } };
}

/** The VM keeps its place on its host. A fork is marked as started, so that it never goes back to the Snapshot that it came from. */
function restoring(input: Input, progress: string): VirtualMachineStatus {
  const { vm, microVM, now } = input;
  const { run, rollback } = vm.status ?? {};
  const message = `rolling back to Snapshot "${rollback?.snapshot}": ${progress}`;
  const [held] = reservationsOf(vm);
  const status: VirtualMachineStatus = {
    ...baseStatus(input),
    ...(run && microVM && runLocation(input, run)),
    run: run &&
      microVM && { ...run, end: { cause: "Requested", message: "it is being rolled back", at: run.end?.at ?? now } },
    reservation: held && { hostName: held.hostName, memoryBytes: held.memoryBytes },
    failures: undefined,
    forked: vm.spec.fromSnapshot ? true : undefined,
  };
  return notReady(status, "Pending", "RollingBack", message);
}

function restoreDisks(input: Input, observed: ObservedRollback, rollback: Rollback): VMDecision {
  const { vm, root, volumes, microVM, otherRuns } = input;
  const { snapshot } = observed;
  const waiting = (progress: string, actions: VMAction[] = []): VMDecision => ({
    status: restoring(input, progress),
    actions,
  });
  const blocker = volumeBlocker(input);
  const claims = blocker || !root?.status?.hostName ? [] : claimVolumes(volumes, root.status.hostName);
  if (microVM || otherRuns.length > 0) return waiting("stopping the guest", [...claims, ...endRun(input, rollback)]);
  if (blocker) return waiting(blocker.message);
  if (claims.length > 0) return waiting("restoring its disks", claims);
  if (!root || !snapshot) return waiting("its root Volume is gone");
  if (isBlocker(snapshot)) return waiting(snapshot.message);

  // A VM that sets no memory takes its root's recommendation, which is to stay as it is.
  const { recommendedMemory } = root.status?.image ?? snapshot.content;
  const bases = [{ ...snapshot.content, recommendedMemory }, ...snapshot.volumes.map(({ content }) => content)];
  const id = `${vm.metadata.uid}/${rollback.number}`;
  const steps = [root, ...volumes].map((volume, index) => restoreDisk(observed, volume, bases[index], id));
  const actions = steps.flatMap(({ action }) => action ?? []);
  const unfinished = steps.find(({ progress }) => progress);
  if (unfinished?.progress) return waiting(unfinished.progress, actions);
  // The Snapshot's guest was running, and a paused VM's own guest is gone.
  const mustStart = vm.spec.action === "pause" || (vm.spec.action === "stop" && snapshot.machine);
  if (mustStart) return waiting("starting", [{ do: "start" }]);
  return { status: { ...restoring(input, "starting"), rollback: { ...rollback, phase: "Resuming" } } };
}

/** A shutdown is pointless when all that it would write is about to be replaced. */
function endRun(input: Input, rollback: Rollback): VMAction[] {
  const { vm, microVM } = input;
  const keepsData = vm.status?.run?.volumes?.some((name) => !rollback.volumes?.includes(name));
  const spec = keepsData ? vm.spec : { ...vm.spec, stopGraceSeconds: 0 };
  return deleteRuns({ ...input, vm: { ...vm, spec } }, microVM ? [microVM] : []);
}

/** There is no `progress` once the disk has been replaced, and its Volume knows that. */
function restoreDisk(
  { diskOf }: ObservedRollback,
  volume: Volume,
  base: ImageContent | undefined,
  id: string,
): { progress?: string; action?: VMAction } {
  const disk = diskOf(volume);
  const subject = `Volume "${volume.metadata.name}"`;
  if (!disk || !base) return { progress: `waiting for ${subject}` };
  const asked = disk.spec.volume?.rollback;
  const { rollbacks = 0, content, message = "being prepared" } = disk.status ?? {};
  if (asked?.id !== id) {
    const rollback = { id, number: Math.max(rollbacks, asked?.number ?? 0) + 1 };
    return { progress: `${subject}: being prepared`, action: { do: "rollBackDisk", disk, volume: { base, rollback } } };
  }
  const isKnown = isReady(volume) && (!content || volume.status?.image?.sha256 === content.sha256);
  return rollbacks >= asked.number && isCurrent(disk) && isReady(disk) && isKnown
    ? {}
    : { progress: `${subject}: ${message}` };
}

/**
 * A rollback ends when the saved guest runs. It ends without that guest if the VM must first leave its host, or if the VM
 * is stopped, because another VM may then write to its Volumes.
 */
function isOver({ vm, microVM, request }: Input, { phase, run }: VirtualMachineStatus): boolean {
  const hasRun = isReady(microVM) || microVM?.status?.saved !== undefined;
  const mustLeave = !run && request !== undefined && request.cause !== "Request";
  return hasRun || mustLeave || vm.spec.action === "stop" || phase === "Stopped" || phase === "Error";
}

function finish(decision: VMDecision, { snapshot, key, number }: Rollback): VMDecision {
  const finished = withRollback(decision, { snapshot, key, number, phase: "Done" });
  return { ...finished, event: normal("RolledBack", `to Snapshot "${snapshot}"`) };
}
