import { SSH_SECRET } from "../../../../api/names.ts";
import { givenName, isUnclaimed } from "../../../../api/pool-members.ts";
import { portsClash } from "../../../../api/published-port.ts";
import type { Vmm } from "../../../../api/v1alpha1/guest.ts";
import type { Boot, ImageContent } from "../../../../api/v1alpha1/image-content.ts";
import type { MicroVMSpec } from "../../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachine, VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { DEFAULT_VMM } from "../../../../vmm/capabilities.ts";
import { isBlocker } from "../../../blocker.ts";
import type { VMAction, VMDecision } from "../decision.ts";
import { diskActions } from "../disks.ts";
import { volumeMountsOf } from "../mounts.ts";
import type { ObservedVM } from "../observe.ts";
import { maximumOf } from "../size.ts";
import { baseStatus, macOf, notReady, runLocation, type StatusInput } from "../status.ts";
import { dataDisk, diskOf, unreadyVolume, type VolumesInput } from "../volumes.ts";

export type CreateRunInput = StatusInput &
  VolumesInput &
  Pick<ObservedVM, "image" | "connectivity" | "inputs" | "shares">;

/** Creates the VM's own Volumes and its Secret, where they are missing. */
export function createParts(observed: CreateRunInput, image: ImageContent, vmm: Vmm, hostName: string): VMAction[] {
  // The root comes first, so that its host makes the disk meanwhile.
  const disks = diskActions(observed, image, vmm, hostName);
  return observed.secret ? disks : [...disks, { do: "createSecret" }];
}

export function createRun(observed: CreateRunInput, run: Run): VMDecision {
  const { root, secret, image, connectivity } = observed;
  const status = { ...baseStatus(observed), ...runLocation(observed, run) };
  if (isBlocker(image)) return { status: notReady(status, "Pending", image.reason, image.message) };
  if (!root || !secret) {
    const actions = createParts(observed, image, status.vmm ?? DEFAULT_VMM, run.hostName);
    return { status: notReady(status, "Pending", "Preparing", "preparing its disks"), actions };
  }
  const unready = unreadyVolume(observed);
  if (unready) return { status: notReady(status, "Pending", unready.reason, unready.message) };
  const secretData = runSecretData(observed);
  const actions: VMAction[] =
    secretData && !isBlocker(connectivity)
      ? [
          {
            do: "createRun",
            run,
            secretData,
            spec: {
              ...runSpec(observed, status, run, root, image.boot),
              restore: observed.origin?.machine && observed.origin.disk,
              machineID: status.machineID,
              network: connectivity.network,
              egress: connectivity.egress,
              allow: connectivity.allow,
            },
          },
        ]
      : [];
  return { status: notReady(status, "Pending", "Booting", "starting"), actions };
}

/** The host gets what its guest needs, and never the key that logs in. */
export function runSecretData({
  secret,
  inputs,
}: Pick<ObservedVM, "secret" | "inputs">): Record<string, string> | undefined {
  if (!secret || !inputs || isBlocker(inputs)) return undefined;
  const { [SSH_SECRET.clientKey]: _, ...keys } = secret.data ?? {};
  return { ...keys, ...inputs.entries };
}

function runSpec(
  { vm, id, volumes, origin, shares }: CreateRunInput,
  status: VirtualMachineStatus,
  run: Run,
  root: Volume,
  boot: Boot,
): Omit<MicroVMSpec, "network" | "egress" | "allow"> {
  const { accelerator, cpus, display, stopGraceSeconds, idleSeconds } = vm.spec;
  const pooled = isUnclaimed(vm) || undefined;
  const vmm = status.vmm ?? DEFAULT_VMM;
  // A saved guest needs each disk where it had it.
  const { slots = [], virtioSlots = volumes.length } = origin?.machine ?? {};
  return {
    accelerator,
    cpus,
    display,
    ports: portsOf(vm),
    stopGraceSeconds,
    boot,
    vmm,
    memoryBytes: run.memoryBytes,
    ...maximumOf(vm, vmm, run.memoryBytes),
    platform: status.platform,
    hostname: givenName(vm),
    pooled,
    idleSeconds: pooled ? undefined : idleSeconds,
    instanceID: id,
    mac: macOf(id),
    disks: [diskOf(root, "root"), ...volumes.map((volume, index) => ({ ...dataDisk(volume), slot: slots[index] }))],
    virtioSlots,
    folders: isBlocker(shares) || shares.folders.length === 0 ? undefined : shares.folders,
    mounts: volumeMountsOf(vm),
    user: vm.spec.user,
    keys: run.settings.credentials,
    secret: run.name,
  };
}

/** After a rollback, a port that the host chose keeps its number. If that fails, as when it is taken, the host chooses again. */
function portsOf({ spec, status }: VirtualMachine): MicroVMSpec["ports"] {
  if (status?.rollback?.phase !== "Resuming" || status.failures) return spec.ports;
  const before = (status.rollback.ports ?? []).filter((had) => !spec.ports?.some((port) => portsClash(port, had)));
  return spec.ports?.map((port) => {
    const index = before.findIndex(
      ({ guest, protocol, address }) => guest === port.guest && protocol === port.protocol && address === port.address,
    );
    return port.host === undefined && index >= 0 ? { ...port, host: before.splice(index, 1)[0]?.host } : port;
  });
}
