import { MicroVMs, VirtualMachines } from "../../api/kinds.ts";
import { isDeleting } from "../../api/meta.ts";
import { parentOf } from "../../api/names.ts";
import { startPeriodic } from "../../kube/periodic.ts";
import type { ManagerContext } from "../context.ts";

/** Ends runs whose VirtualMachine was removed by force. No owner reference can do it across namespaces. */
export function startStrayRunSweep(context: ManagerContext): void {
  const { api, microVMs, vms } = context;
  startPeriodic(context, { name: "stray run sweep", firstMs: 0, everyMs: 10_000 }, async () => {
    for (const microVM of microVMs.list()) {
      const parent = parentOf(microVM);
      if (!parent || isDeleting(microVM) || vms.get(parent.key)?.metadata.uid === parent.uid) continue;
      if ((await api.get(VirtualMachines, parent.key))?.metadata.uid !== parent.uid)
        await api.delete(MicroVMs, microVM);
    }
  });
}
