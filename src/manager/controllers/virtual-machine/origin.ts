// The Snapshot that a fork starts from.

import type { Blocker } from "../../../api/blocker.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { formatBytes } from "../../../system/quantity.ts";
import { isBlocker } from "../../blocker.ts";
import type { UsableSnapshot } from "../snapshot/usable.ts";

/**
 * The Snapshot that the VM's next run starts from. There is none if the root has other content or has moved to another host.
 */
export function originOf(
  snapshot: UsableSnapshot | Blocker | undefined,
  root: Volume | undefined,
): UsableSnapshot | undefined {
  if (!snapshot || isBlocker(snapshot)) return undefined;
  const { image, hostName = snapshot.hostName } = root?.status ?? {};
  return (image ?? snapshot.content).sha256 === snapshot.content.sha256 &&
    (hostName === snapshot.hostName || hostName === root?.spec.hostName)
    ? snapshot
    : undefined;
}

/** A saved guest gets the hardware that it had. Where the spec differs, that shows as RestartRequired once it runs. */
export function asSaved(vm: VirtualMachine, origin: UsableSnapshot | undefined): VirtualMachine {
  if (!origin?.machine) return vm;
  const { cpus, memoryBytes, display } = origin.machine;
  return { ...vm, spec: { ...vm.spec, cpus, memory: formatBytes(memoryBytes), display, volumes: undefined } };
}
