// Removing a Pool's unclaimed VMs. They have no owner reference, since a claim would race with Kubernetes' garbage collector.

import { Pools, VirtualMachines } from "../../../api/kinds.ts";
import { beside, isDeleting, keyOf, keyText, parseKey } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { isUnclaimed } from "../../../api/pool-members.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Api } from "../../../kube/client/api.ts";
import type { ValuesOf } from "../../../kube/runtime/cache.ts";
import { startPeriodic, sweepEach } from "../../../kube/runtime/periodic.ts";
import type { ManagerContext } from "../../context.ts";

const SWEEP_MS = 10_000;
/** A revision that no Pool has. */
const RETIRED = "retired";

export const byPool: ValuesOf<VirtualMachine> = (vm) => [poolOf(vm)];

/** The key of the Pool that an unclaimed VM waits in. */
export function poolOf(vm: VirtualMachine): string | undefined {
  return isUnclaimed(vm) ? keyText(beside(vm, vm.metadata.labels?.[LABELS.pool] ?? "")) : undefined;
}

/** Either the first write or a claim fails, so a VM is never deleted once it has been claimed. */
export async function retire(api: Api, vm: VirtualMachine): Promise<void> {
  const { resourceVersion } = vm.metadata;
  await api.patch(VirtualMachines, keyOf(vm), {
    metadata: { resourceVersion, labels: { [LABELS.revision]: RETIRED } },
  });
  await api.delete(VirtualMachines, vm);
}

/** A Pool may be removed by force, and a create from a paused manager may land after it has gone. */
export function startMemberSweep(context: ManagerContext): void {
  const { api, pools, vms } = context;
  const membersOf = vms.index(byPool);
  const suspects = new Set<string>();
  vms.track((_before, vm) => {
    const pool = vm && poolOf(vm);
    if (pool && !pools.get(parseKey(pool))) suspects.add(pool);
  });
  pools.onChange((pool, _previous, gone) => gone && suspects.add(keyText(keyOf(pool))));
  startPeriodic(context, { name: "pool sweep", firstMs: SWEEP_MS, everyMs: SWEEP_MS }, () =>
    sweepEach([...suspects], async (pool) => {
      const members = membersOf(pool).filter((vm) => !isDeleting(vm));
      if (members.length === 0 || pools.get(parseKey(pool))) return void suspects.delete(pool);
      if (!(await api.get(Pools, parseKey(pool)))) for (const vm of members) await retire(api, vm);
    }),
  );
}
