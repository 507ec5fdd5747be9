// Rolling a VM back to one of its Snapshots.

import { randomUUID } from "node:crypto";
import { Snapshots, VirtualMachines } from "../api/kinds.ts";
import { beside, isCurrent, keyOf } from "../api/meta.ts";
import { givenName } from "../api/pool-members.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Api } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";
import { type WaitOptions, waitUntilReady } from "./lifecycle.ts";
import { waitFor } from "./wait.ts";

/** Resolves when the VM is Ready, or for one that stays stopped, when it has the Snapshot's disks. */
export async function rollBack(
  api: Api,
  vm: VirtualMachine,
  name: string,
  options: WaitOptions,
): Promise<VirtualMachine> {
  const subject = `VM "${givenName(vm)}"`;
  if (!(await api.get(Snapshots, beside(vm, name))))
    throw new HearthError("NotFound", `there is no Snapshot "${name}"; "hearth get snapshots" lists them`);
  const key = randomUUID();
  const metadata = { uid: vm.metadata.uid };
  const asked = await api.patch(VirtualMachines, keyOf(vm), { metadata, spec: { rollback: { snapshot: name, key } } });
  const hasDisks = (latest: VirtualMachine | undefined): boolean => {
    if (!latest) throw new HearthError("Deleted", `${subject} was deleted`);
    const { rollback, message } = latest.status ?? {};
    if (latest.spec.rollback?.key !== key)
      throw new HearthError("Failed", `another rollback of ${subject} was asked for`);
    if (rollback?.key !== key || !isCurrent(latest)) return false;
    if (rollback.phase === "Refused")
      throw new HearthError("Failed", `${subject} was not rolled back: ${rollback.message}`);
    const progress = rollback.message ?? message;
    if (progress) options.onProgress?.(progress);
    return rollback.phase === "Resuming" || rollback.phase === "Done";
  };
  const restored = (await waitFor(api, VirtualMachines, asked, hasDisks, options.signal)) as VirtualMachine;
  return restored.spec.action === "stop" ? restored : waitUntilReady(api, restored, options);
}
