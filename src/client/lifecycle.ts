// Starting, stopping and deleting VMs. Each returns when it is done, but for those that only ask.

import { randomUUID } from "node:crypto";
import { VirtualMachines } from "../api/kinds.ts";
import { conditionOf, isCurrent, isDeleting, isReady, keyOf } from "../api/meta.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Api } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";
import { waitFor } from "./wait.ts";

const FAILURES_TOLERATED = 3;
/** Reasons for waiting that only a person can remove. */
const HOPELESS = [
  "ImageNotFound",
  "ImageNotAllowed",
  "ImageFailed",
  "SnapshotNotFound",
  "SnapshotFailed",
  "DiskTooSmall",
  "MemoryTooSmall",
  "Unsupported",
  "VolumeNotFound",
  "LonghornNotSetUp",
  "NetworkNotFound",
  "NetworkNotAllowed",
  "CredentialNotFound",
  "CredentialInvalid",
  "SecretNotFound",
  "UserDataInvalid",
  "NoSuitableHost",
];

export interface WaitOptions {
  /** Ends the wait. What was asked for still goes ahead. */
  signal?: AbortSignal;
  /** Hears what the VM is waiting for. */
  onProgress?: (message: string) => void;
}

export const WAIT_OPTIONS = ["signal", "onProgress"];

async function waitUntil(
  api: Api,
  vm: VirtualMachine,
  done: (vm: VirtualMachine) => boolean,
  options: WaitOptions,
): Promise<VirtualMachine> {
  const check = (latest: VirtualMachine | undefined): boolean => {
    if (!latest) throw new HearthError("Deleted", `VM "${vm.metadata.name}" was deleted`);
    if (!isCurrent(latest)) return false;
    if (done(latest)) return true;
    if (latest.status?.message) options.onProgress?.(latest.status.message);
    return false;
  };
  return (await waitFor(api, VirtualMachines, vm, check, options.signal)) as VirtualMachine;
}

export function waitUntilReady(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  const { name } = vm.metadata;
  const ready = (latest: VirtualMachine): boolean => {
    // At the switch, neither host serves its streams for a moment.
    if (isReady(latest)) return latest.status?.move?.phase !== "Switched";
    const { phase, message, failures = 0 } = latest.status ?? {};
    const reason = conditionOf(latest.status, "Ready")?.reason ?? "";
    if (isDeleting(latest)) throw new HearthError("Deleted", `VM "${name}" is being deleted`);
    if (reason === "Drained") throw new HearthError("NotRunning", `VM "${name}" is stopped: ${message}`);
    if (phase === "Stopped")
      throw new HearthError("NotRunning", `VM "${name}" is stopped (${message}); run "hearth start ${name}"`);
    const hopeless =
      phase === "Error" || HOPELESS.includes(reason) || (reason === "BackOff" && failures >= FAILURES_TOLERATED);
    if (hopeless) throw new HearthError("Failed", `VM "${name}" can't start: ${message}`);
    return false;
  };
  return waitUntil(api, vm, ready, options);
}

/** Resolves once the VM has left Pending, or a run of it has failed. */
export function waitUntilBegun(api: Api, vm: VirtualMachine): Promise<VirtualMachine> {
  const begun = ({ status }: VirtualMachine): boolean =>
    status?.phase !== "Pending" || conditionOf(status, "Ready")?.reason === "BackOff";
  return waitUntil(api, vm, begun, {});
}

function edit(api: Api, vm: VirtualMachine, spec: Partial<VirtualMachine["spec"]>): Promise<VirtualMachine> {
  return api.patch(VirtualMachines, keyOf(vm), { metadata: { uid: vm.metadata.uid }, spec });
}

/** A run that has ended for good, as after the guest's own poweroff, needs a new key to be replaced. */
export async function askToStart(api: Api, vm: VirtualMachine): Promise<VirtualMachine> {
  if (vm.status?.run?.end) return askToRestart(api, vm);
  return vm.spec.action === "start" ? vm : edit(api, vm, { action: "start" });
}

export function askToRestart(api: Api, vm: VirtualMachine): Promise<VirtualMachine> {
  return edit(api, vm, { action: "start", restartKey: randomUUID() });
}

export function askToStop(api: Api, vm: VirtualMachine): Promise<VirtualMachine> {
  return edit(api, vm, { action: "stop" });
}

export async function start(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  return waitUntilReady(api, await askToStart(api, vm), options);
}

export async function restart(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  return waitUntilReady(api, await askToRestart(api, vm), options);
}

export async function stop(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  const edited = await askToStop(api, vm);
  if (edited.spec.deleteOnStop && edited.status?.runs) return waitUntilGone(api, edited, options).then(() => edited);
  const stopped = ({ spec, status }: VirtualMachine): boolean => {
    if (spec.action !== "stop")
      throw new HearthError("Failed", `VM "${vm.metadata.name}" was started again before it had stopped`);
    return status?.phase === "Stopped";
  };
  return waitUntil(api, edited, stopped, options);
}

export async function remove(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<void> {
  await api.delete(VirtualMachines, vm);
  await waitUntilGone(api, vm, options);
}

async function waitUntilGone(api: Api, vm: VirtualMachine, { signal, onProgress }: WaitOptions): Promise<void> {
  const gone = (latest: VirtualMachine | undefined): boolean => {
    if (latest?.status?.message) onProgress?.(latest.status.message);
    return !latest;
  };
  await waitFor(api, VirtualMachines, vm, gone, signal);
}
