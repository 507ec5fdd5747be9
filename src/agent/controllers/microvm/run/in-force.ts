// What a run's VMM and guest have now, where the MicroVM's spec may have moved on.
import { dataDisks, LIVE_PARTS, type LivePart, partDigest } from "../../../../api/live-settings.ts";
import type { MicroVM, MicroVMSpec } from "../../../../api/v1alpha1/microvm.ts";
import { CAPABILITIES } from "../../../../vmm/capabilities.ts";
import { FIRST_DATA_INDEX } from "../../../../vmm/driver.ts";
import type { InForce, RunPlan } from "../../../../vmm/run-plan.ts";

/** No spec has this digest, so the part is applied again whatever the spec says by then. */
export const UNSETTLED = "";

/** A saved guest goes on with the hardware that it had. Later edits are applied once it runs. */
export function asItWasSaved(microVM: MicroVM, earlier: RunPlan | undefined): MicroVM {
  if (!earlier?.inForce) return microVM;
  const { cpus, memoryBytes, disks, ports } = earlier.inForce;
  return { ...microVM, spec: { ...microVM.spec, cpus, memoryBytes, disks, ports } };
}

/** For a run that has yet to start. */
export function initiallyInForce(spec: MicroVMSpec, { hasForwarder }: { hasForwarder: boolean }): InForce {
  const { cpus, memoryBytes, disks, ports, maxCpus, maxMemoryBytes, platform, incoming } = spec;
  const canChange: Record<LivePart, unknown> = {
    ports: hasForwarder,
    size: maxCpus ?? maxMemoryBytes,
    disks: platform?.hotplug && CAPABILITIES[spec.vmm].hotplug,
    guest: platform?.hotplug,
  };
  // A balloon can't be set before the VMM runs. A boot applies the guest's part, but only its agent can say how that went.
  const needsWork: Partial<Record<LivePart, unknown>> = incoming
    ? {}
    : { size: maxMemoryBytes, guest: spec.user ?? spec.mounts ?? spec.folders ?? maxCpus };
  const applied = LIVE_PARTS.filter((part) => canChange[part]).map((part) => [
    part,
    needsWork[part] ? UNSETTLED : partDigest(part, spec),
  ]);
  return { applied: Object.fromEntries(applied), cpus, memoryBytes, disks, ports };
}

/** A Disk's place among the drives of the VMM that holds it. */
export function driveIndex({ inForce, disks }: RunPlan, name: string): number {
  if (name === disks[0]) return 0;
  const slot = inForce ? dataDisks(inForce.disks).find((disk) => disk.name === name)?.slot : undefined;
  return FIRST_DATA_INDEX + (slot ?? disks.indexOf(name) - 1);
}
