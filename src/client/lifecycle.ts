// Starting, stopping and deleting VMs. Each returns when it is done, but for those that only ask.

import { randomUUID } from "node:crypto";
import { VirtualMachines } from "../api/kinds.ts";
import { conditionOf, isCurrent, isDeleting, isReady, keyOf } from "../api/meta.ts";
import { ANNOTATIONS } from "../api/names.ts";
import { resumesOnUse } from "../api/pause.ts";
import { givenName } from "../api/pool-members.ts";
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
  "FolderNotFound",
  "FolderNotAllowed",
  "LonghornNotSetUp",
  "NetworkNotFound",
  "NetworkNotAllowed",
  "CredentialNotFound",
  "CredentialInvalid",
  "SecretNotFound",
  "UserDataInvalid",
  "NoSuitableHost",
  "ResumeFailed",
];

export interface WaitOptions {
  /** Ends the wait. What was asked for still goes ahead. */
  signal?: AbortSignal;
  /** Hears what the VM is waiting for. */
  onProgress?: (message: string) => void;
}

/** A field that is left out stays as it is. */
export type NetworkPolicy = Pick<VirtualMachine["spec"], "egress" | "allow">;

export const WAIT_OPTIONS = ["signal", "onProgress"];

export async function waitUntil(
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

/** A VM that idleness has paused is resumed. */
export async function waitUntilReady(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  for (let latest = vm; ; ) {
    if (needsWaking(latest)) {
      const annotations = { [ANNOTATIONS.wake]: latest.status?.savedGuest };
      await api.patch(VirtualMachines, keyOf(vm), { metadata: { uid: vm.metadata.uid, annotations } });
    }
    const woken = latest.status?.savedGuest;
    latest = await waitUntilReadyOrIdle(api, latest, woken, options);
    if (isReady(latest)) return latest;
  }
}

function needsWaking(vm: VirtualMachine): boolean {
  return resumesOnUse(vm) && vm.metadata.annotations?.[ANNOTATIONS.wake] !== vm.status?.savedGuest;
}

/** `woken` is a saved guest that has been asked for already. */
function waitUntilReadyOrIdle(
  api: Api,
  vm: VirtualMachine,
  woken: string | undefined,
  options: WaitOptions,
): Promise<VirtualMachine> {
  const name = givenName(vm);
  const ready = (latest: VirtualMachine): boolean => {
    // At the switch, neither host serves its streams for a moment.
    if (isReady(latest)) return latest.status?.move?.phase !== "Switched";
    const { phase, message, failures = 0 } = latest.status ?? {};
    const reason = conditionOf(latest.status, "Ready")?.reason ?? "";
    if (isDeleting(latest)) throw new HearthError("Deleted", `VM "${name}" is being deleted`);
    if (latest.spec.action === "pause")
      throw new HearthError("NotRunning", `VM "${name}" is paused; run "hearth resume ${name}"`);
    if (resumesOnUse(latest) && latest.status?.savedGuest !== woken) return true;
    if (reason === "Drained") throw new HearthError("NotRunning", `VM "${name}" is stopped: ${message}`);
    if (phase === "Stopped")
      throw new HearthError("NotRunning", `VM "${name}" is stopped (${message}); run "hearth start ${name}"`);
    const hopeless =
      phase === "Error" || HOPELESS.includes(reason) || (reason === "BackOff" && failures >= FAILURES_TOLERATED);
    if (hopeless)
      throw new HearthError(
        "Failed",
        `VM "${name}" can't ${latest.status?.savedGuest ? "go on" : "start"}: ${message}`,
      );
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

/** If it can't be paused, it runs on, and its spec says so again. */
export async function pause(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  const name = givenName(vm);
  const requireRun = ({ spec, status }: VirtualMachine): void => {
    if (spec.action === "stop" || status?.phase === "Stopped" || status?.phase === "Error") {
      throw new HearthError("NotRunning", `VM "${name}" is not running, so there is nothing to pause`);
    }
  };
  const failureOf = ({ status }: VirtualMachine): string | undefined => {
    const paused = conditionOf(status, "Paused");
    return paused?.reason === "PauseFailed" ? paused.message : undefined;
  };
  const isOver = (latest: VirtualMachine): boolean => {
    requireRun(latest);
    if (latest.spec.action !== "pause")
      throw new HearthError("Failed", `VM "${name}" was resumed before it had paused`);
    return latest.status?.run?.paused === true || failureOf(latest) !== undefined;
  };
  requireRun(vm);
  const latest = await waitUntil(api, await edit(api, vm, { action: "pause" }), isOver, options);
  if (latest.status?.run?.paused) return latest;
  await edit(api, vm, { action: "start" });
  throw new HearthError("Failed", `VM "${name}": ${failureOf(latest)}`);
}

/** Unlike a start, it never boots a VM that is stopped. */
export async function resume(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  return waitUntilReady(api, vm.spec.action === "pause" ? await edit(api, vm, { action: "start" }) : vm, options);
}

/** Resolves once a running guest is held to the policy. */
export async function setNetwork(
  api: Api,
  vm: VirtualMachine,
  policy: NetworkPolicy,
  options: WaitOptions,
): Promise<VirtualMachine> {
  const isOver = ({ status }: VirtualMachine): boolean => conditionOf(status, "Applied")?.reason !== "Applying";
  const latest = await waitUntil(api, await edit(api, vm, given(policy)), isOver, options);
  const applied = conditionOf(latest.status, "Applied");
  if (applied?.reason === "Unsupported") throw new HearthError("Failed", `VM "${givenName(vm)}": ${applied.message}`);
  return latest;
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

/** A field that is undefined must not hide or remove another's value. */
export function given<T extends object>(fields: T | undefined): Partial<T> {
  return Object.fromEntries(Object.entries(fields ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;
}
