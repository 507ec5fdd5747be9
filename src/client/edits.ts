// Edits of a VM's spec, which reach a running guest where they can.
import { VirtualMachines } from "../api/kinds.ts";
import { type Condition, conditionOf, isReady, keyOf } from "../api/meta.ts";
import { givenName } from "../api/pool-members.ts";
import type { ExitCodes } from "../api/v1alpha1/guest.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../api/v1alpha1/virtual-machine.ts";
import { type Api, isOutdated } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";
import { given, type WaitOptions, waitUntil } from "./lifecycle.ts";

/** A field that is left out stays as it is, and null removes one. A list replaces the whole list. */
export type SpecChanges = { [Field in keyof VirtualMachineSpec]?: VirtualMachineSpec[Field] | null };

/** The function may be called again, if someone else edits the VM meanwhile. */
export type SpecEdit = SpecChanges | ((spec: VirtualMachine["spec"]) => SpecChanges);

/** Resolves once a running guest has all that it can be given. An edit that is refused, or fails, is taken back. */
export async function update(
  api: Api,
  vm: VirtualMachine,
  edit: SpecEdit,
  options: WaitOptions,
): Promise<VirtualMachine> {
  const { before, after, changes } = await patchLatest(api, vm, edit);
  const latest = await waitUntilSettled(api, after, options);
  const failure = failureOf(latest);
  const subject = `VM "${givenName(vm)}"`;
  if (!failure) return latest;
  // Taking this edit back would mend nothing, and it may have been the removal of a key.
  if (failure.message === failureOf(before)?.message)
    throw new HearthError(
      "Incomplete",
      `${subject} has the edit in its spec, but an earlier one still holds it up: ${failure.message}`,
    );

  // Once its host has the edit, the root may have grown, which can't be undone.
  const keepsDisk = failure.reason === "Failed" && changes.disk !== undefined;
  const fields = Object.keys(changes).filter((field) => field !== "disk" || !keepsDisk) as (keyof SpecChanges)[];
  const spec = Object.fromEntries(fields.map((field) => [field, before.spec[field] ?? null]));
  await waitUntilSettled(
    api,
    await api.patch(VirtualMachines, keyOf(vm), { metadata: { uid: vm.metadata.uid }, spec }),
    options,
  );
  throw new HearthError(
    "Failed",
    `${subject} was not changed${keepsDisk ? ", but for the size of its root disk" : ""}: ${failure.message}`,
  );
}

async function patchLatest(
  api: Api,
  vm: VirtualMachine,
  edit: SpecEdit,
): Promise<{ before: VirtualMachine; after: VirtualMachine; changes: SpecChanges }> {
  for (;;) {
    const before = await api.get(VirtualMachines, keyOf(vm));
    if (before?.metadata.uid !== vm.metadata.uid) throw new HearthError("Deleted", `VM "${givenName(vm)}" was deleted`);
    const changes = given(typeof edit === "function" ? edit(before.spec) : edit);
    try {
      const { resourceVersion } = before.metadata;
      return {
        before,
        changes,
        after: await api.patch(VirtualMachines, keyOf(vm), { metadata: { resourceVersion }, spec: changes }),
      };
    } catch (error) {
      if (!isOutdated(error)) throw error;
    }
  }
}

function waitUntilSettled(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  const isSettled = (latest: VirtualMachine): boolean => {
    const { reason, message = "" } = conditionOf(latest.status, "Applied") ?? {};
    if (reason === "Applying" && isReady(latest)) options.onProgress?.(message);
    return reason !== "Applying";
  };
  return waitUntil(api, vm, isSettled, options);
}

/** What a restart or a resume will apply has not failed. */
function failureOf({ status }: VirtualMachine): Condition | undefined {
  const applied = conditionOf(status, "Applied");
  const waits = applied?.reason === "Paused" || applied?.reason === "Unsupported" || applied?.reason === "Applying";
  return applied?.status === "False" && !waits ? applied : undefined;
}

/** For a VM that has just become Ready. Rejects if its guest could not be given its user or its mounts. */
export async function waitUntilSetUp(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<VirtualMachine> {
  const latest = await waitUntilSettled(api, vm, options);
  const failure = failureOf(latest);
  if (failure) throw new HearthError("Failed", `VM "${givenName(vm)}" runs, but ${failure.message}`);
  return latest;
}

/** Resolves once the VM's user data has failed, or it and the entrypoint have ended. */
export async function waitForExit(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<ExitCodes> {
  const { userData, userDataSecret, entrypoint } = vm.spec;
  if (!userData && !userDataSecret && !entrypoint) return {};
  const isOver = ({ status }: VirtualMachine): boolean => {
    if (conditionOf(status, "Succeeded")) return true;
    const awaited = entrypoint && (status?.exitCodes || !(userData ?? userDataSecret)) ? "entrypoint" : "user data";
    if (status?.phase === "Stopped" || status?.phase === "Error")
      throw new HearthError(
        "NotRunning",
        `VM "${givenName(vm)}" stopped before its ${awaited} had ended: ${status.message}`,
      );
    options.onProgress?.(`waiting for its ${awaited} to end`);
    return false;
  };
  return (await waitUntil(api, vm, isOver, options)).status?.exitCodes ?? {};
}
