// The parts of a VirtualMachine decision that every stage shares.

import { hostOf } from "../../../api/names.ts";
import type { Disk, DiskVolume } from "../../../api/v1alpha1/disk.ts";
import type { MicroVM, MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import type { Inheritance } from "./inherit.ts";
import type { MigrationAction } from "./migration/act.ts";
import type { ObservedVM } from "./observe.ts";

export type VMAction =
  | MigrationAction
  | { do: "inherit"; spec: Inheritance["patch"] }
  | { do: "createSecret" }
  | { do: "createRoot"; spec: Partial<Volume["spec"]> }
  | { do: "createVolume"; name: string; spec: Partial<Volume["spec"]> }
  | { do: "rollBackDisk"; disk: Disk; volume: Pick<DiskVolume, "base" | "rollback"> }
  | { do: "resizeRoot"; root: Volume; size: string }
  | { do: "deleteRoot"; root: Volume }
  | { do: "deleteSnapshot"; name: string }
  | { do: "claimVolume"; volume: Volume; hostName: string }
  | { do: "releaseVolume"; volume: Volume }
  | { do: "createRun"; run: Pick<Run, "name" | "hostName">; spec: MicroVMSpec; secretData: Record<string, string> }
  | { do: "copySecret"; microVM: MicroVM; secretData: Record<string, string> }
  /** A field that is undefined is removed. */
  | { do: "editRun"; microVM: MicroVM; spec: Partial<MicroVMSpec> }
  | { do: "giveKeys"; microVM: MicroVM; authorizedKeys: string | undefined }
  | { do: "deleteRun"; microVM: MicroVM; stopGraceSeconds: number }
  | { do: "expire"; action: "pause" | "stop" }
  | { do: "start" }
  | { do: "deleteSelf" };

export type VMDecision = Decision<VirtualMachineStatus, VMAction> & {
  /** The guest is paused and waiting to be resumed, so cleanup is postponed. */
  skipsCleanup?: true;
};

export type DeleteRunsInput = Pick<ObservedVM, "vm" | "hostNamed">;

export function deleteRuns(observed: DeleteRunsInput, microVMs: MicroVM[]): VMAction[] {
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
