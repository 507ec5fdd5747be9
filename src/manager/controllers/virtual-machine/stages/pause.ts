// Pausing and resuming a run. Its host saves the guest, and resumes it only once memory is reserved for it here.

import type { Blocker } from "../../../../api/blocker.ts";
import { conditionOf, isCurrent } from "../../../../api/meta.ts";
import { ANNOTATIONS } from "../../../../api/names.ts";
import { isUnclaimed } from "../../../../api/pool-members.ts";
import type { MicroVM, MicroVMSpec } from "../../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import { lackOfCapacity } from "../../../scheduler/place.ts";
import type { ObservedVM } from "../observe.ts";

export type PauseInput = Pick<ObservedVM, "vm" | "request" | "isBeingSnapshotted" | "candidates" | "overQuota">;

export interface PauseChanges {
  /** The fields of the MicroVM that differ. */
  edit: Partial<MicroVMSpec>;
  /** The run takes no memory. */
  paused: boolean;
  /** Why it can't resume yet. */
  blocker?: Blocker;
}

/** A VM stays awake in its Pool, and while something needs its running guest. */
function idleSecondsOf({ vm, request, isBeingSnapshotted }: PauseInput): number | undefined {
  return isUnclaimed(vm) || request || isBeingSnapshotted ? undefined : vm.spec.idleSeconds;
}

/** Whether a VM that should run may be paused now or at any moment, for being idle. */
export function mayBeIdle(vm: VirtualMachine, microVM: MicroVM): boolean {
  if (vm.spec.action !== "start") return false;
  const { saved } = microVM.status ?? {};
  // Its host may not know yet that idleSeconds has been taken out of the MicroVM.
  const isSettling = vm.spec.idleSeconds !== undefined && !isCurrent(microVM);
  return (
    microVM.spec.idleSeconds !== undefined ||
    saved !== undefined ||
    isSettling ||
    conditionOf(microVM.status, "Ready")?.reason === "Resuming"
  );
}

export function decidePauseChanges(input: PauseInput, run: Run, microVM: MicroVM): PauseChanges {
  const { vm } = input;
  const { spec, status: { saved, phase } = {} } = microVM;
  const idleSeconds = idleSecondsOf(input);
  const edit: Partial<MicroVMSpec> = idleSeconds === spec.idleSeconds ? {} : { idleSeconds };
  // The host has been told to resume the guest that it has saved.
  const isResuming = !spec.pause && saved !== undefined && spec.resume === saved.id;
  // A status that predates the last edit may be followed by a resume, so the memory stays reserved until it is current.
  const paused = phase === "Paused" && !isResuming && (run.paused === true || isCurrent(microVM));
  if (vm.spec.action === "pause") return { edit: spec.pause ? edit : { ...edit, pause: true }, paused };
  if (!saved) return { edit: spec.pause ? { ...edit, pause: undefined } : edit, paused };

  // The VM should run. It stays paused only if idleness paused it, and nothing has asked for it since.
  const wasPausedByRequest = saved.by === "request" || spec.pause;
  const isInDemand = saved.wanted || vm.metadata.annotations?.[ANNOTATIONS.wake] === saved.id;
  const staysIdle = !wasPausedByRequest && !isInDemand && idleSeconds !== undefined;
  if (isResuming || staysIdle) return { edit, paused };
  const [host] = run.paused ? input.candidates(run.hostName) : [];
  const blocker =
    (run.paused ? input.overQuota({ cpu: spec.cpus, memory: run.memoryBytes }) : undefined) ??
    (host && lackOfCapacity({ spec, memoryBytes: run.memoryBytes }, host));
  return blocker ? { edit, paused, blocker } : { edit: { ...edit, pause: undefined, resume: saved.id }, paused: false };
}
