// Migrating a VM to another host.

import { randomUUID } from "node:crypto";
import { migrationUnderWay } from "../api/active-migration.ts";
import { VirtualMachines } from "../api/kinds.ts";
import { isCurrent, keyOf } from "../api/meta.ts";
import { ANNOTATIONS } from "../api/names.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Api } from "../kube/client/api.ts";
import { HearthError } from "./errors.ts";
import type { WaitOptions } from "./lifecycle.ts";
import { waitFor } from "./wait.ts";

/** A pinned VM has its spec.hostName changed, and restored if the migration fails. An unpinned VM stays unpinned. */
export async function migrate(api: Api, vm: VirtualMachine, to: string, options: WaitOptions): Promise<VirtualMachine> {
  if (!/^[a-z0-9][-a-z0-9.]*$/.test(to)) throw new HearthError("NotFound", `there is no host "${to}"`);
  const { name, uid } = vm.metadata;
  const request = `${to}/${randomUUID()}`;
  const pin = vm.spec.hostName;
  const metadata = { uid, annotations: { [ANNOTATIONS.migrate]: request } };
  const asked = await api.patch(VirtualMachines, keyOf(vm), { metadata, spec: pin && { hostName: to } });
  let failure: string | undefined;
  const over = (latest: VirtualMachine | undefined): boolean => {
    if (!latest) throw new HearthError("Deleted", `VM "${name}" was deleted`);
    const { answered, move, message, phase } = latest.status ?? {};
    if (latest.metadata.annotations?.[ANNOTATIONS.migrate] !== request)
      throw new HearthError("Failed", `the move of VM "${name}" was called off`);
    if (message) options.onProgress?.(message);
    if (answered?.request !== request || !isCurrent(latest) || migrationUnderWay(latest) || phase === "Migrating")
      return false;
    failure =
      answered.refusal ?? (move?.request.startsWith(request) && move.phase === "Failed" ? move.message : undefined);
    return true;
  };
  const latest = (await waitFor(api, VirtualMachines, asked, over, options.signal)) as VirtualMachine;
  if (failure === undefined) return latest;
  if (pin && latest.spec.hostName === to)
    await api.patch(VirtualMachines, keyOf(vm), { metadata: { uid }, spec: { hostName: pin } });
  throw new HearthError("Failed", `VM "${name}" was not moved: ${failure}`);
}
