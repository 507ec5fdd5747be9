// The parts of a VirtualMachine decision that every phase shares.

import { agentOf } from "../../../api/health.ts";
import { type Condition, condition } from "../../../api/meta.ts";
import { hostOf, shortID } from "../../../api/names.ts";
import type { MicroVM, MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { birthOf } from "./expiry.ts";
import type { Inheritance } from "./inherit.ts";
import type { MigrationAction } from "./migration/act.ts";
import type { ObservedVM } from "./observe.ts";

export type VMAction =
  | MigrationAction
  | { do: "inherit"; spec: Inheritance["patch"] }
  | { do: "createSecret" }
  | { do: "createRoot"; spec: Partial<Volume["spec"]> }
  | { do: "resizeRoot"; root: Volume; size: string }
  | { do: "deleteRoot"; root: Volume }
  | { do: "claimVolume"; volume: Volume; hostName: string }
  | { do: "releaseVolume"; volume: Volume }
  | { do: "createRun"; run: Pick<Run, "name" | "hostName">; spec: MicroVMSpec; secretData: Record<string, string> }
  | { do: "copySecret"; microVM: MicroVM; secretData: Record<string, string> }
  | { do: "deleteRun"; microVM: MicroVM; stopGraceSeconds: number }
  | { do: "deleteSelf" };

export type VMDecision = Decision<VirtualMachineStatus, VMAction> & {
  /** The guest is waiting to be resumed, so all tidying is put off. */
  paused?: true;
};

/** The status with what lasts from run to run, and nothing of a live one. */
export function persistent(observed: ObservedVM): VirtualMachineStatus {
  const { vm, id, root, host } = observed;
  const { architecture, vmm, cpus, memory, sshHostKeys, sshSecret, rootVolume, runs, failures, run, agent } =
    vm.status ?? {};
  return {
    id,
    architecture,
    vmm,
    cpus,
    memory,
    sshHostKeys,
    sshSecret,
    runs,
    failures,
    run,
    platform: vm.status?.platform,
    move: vm.status?.move,
    answered: vm.status?.answered,
    // Locally administered, and as unique as the id.
    mac: `02:68:${id.slice(2).match(/../g)?.join(":")}`,
    ip: vm.status?.ip,
    forked: vm.status?.forked,
    inherited: vm.status?.inherited ?? (lacksSettings(observed) ? undefined : observed.inheritance?.record),
    // A VM that has run with the id on its disk keeps that one.
    machineID:
      vm.status?.machineID ?? (runs && !vm.spec.fromSnapshot ? undefined : shortID(`machine/${vm.metadata.uid}`, 32)),
    keptPorts: vm.status?.keptPorts,
    diskBytes: root?.status?.sizeBytes ?? vm.status?.diskBytes,
    born: birthOf(vm, observed),
    rootVolume: rootVolume ?? (root && { name: root.metadata.name, uid: root.metadata.uid }),
    agent: agentOf(host) ?? agent,
  };
}

export function lacksSettings({ inheritance }: ObservedVM): boolean {
  return Object.keys(inheritance?.patch ?? {}).length > 0;
}

export function notReady(
  status: VirtualMachineStatus,
  phase: VirtualMachineStatus["phase"],
  reason: string,
  message: string,
  ...others: Condition[]
): VirtualMachineStatus {
  return { ...status, phase, message, conditions: [condition("Ready", false, reason, message), ...others] };
}

/** Where a run that may still have a VMM is. */
export function runLocation({ host }: ObservedVM, run: Run): VirtualMachineStatus {
  return { hostName: run.hostName, hostIP: host?.status?.address, microVM: run.name };
}

export function deleteRuns(observed: ObservedVM, microVMs: MicroVM[]): VMAction[] {
  return microVMs.flatMap((microVM): VMAction[] => {
    const { metadata, spec } = microVM;
    // A guest that is cut off from its disks has nothing to save.
    const fenced = observed.hostNamed(hostOf(microVM))?.spec.fence && spec.disks.some(({ endpoint }) => endpoint);
    const stopGraceSeconds = fenced ? 0 : observed.vm.spec.stopGraceSeconds;
    return metadata.deletionTimestamp && spec.stopGraceSeconds === stopGraceSeconds
      ? []
      : [{ do: "deleteRun", microVM, stopGraceSeconds }];
  });
}
