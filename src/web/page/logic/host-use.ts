// What VMs take up on each host, counted as the scheduler counts it.
import { reservationsOf } from "../../../api/reservations.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";

export interface HostUse {
  vms: number;
  cpus: number;
  memoryBytes: number;
}

const counted = new WeakMap<VirtualMachine[], Map<string, HostUse>>();

/** All hosts are counted at once, and once for each list. */
export function hostUse(vms: VirtualMachine[], host: string): HostUse {
  const uses = counted.get(vms) ?? count(vms);
  counted.set(vms, uses);
  return uses.get(host) ?? { vms: 0, cpus: 0, memoryBytes: 0 };
}

function count(vms: VirtualMachine[]): Map<string, HostUse> {
  const uses = new Map<string, HostUse>();
  for (const vm of vms) {
    for (const { hostName, memoryBytes } of reservationsOf(vm)) {
      const use = uses.get(hostName) ?? { vms: 0, cpus: 0, memoryBytes: 0 };
      const cpus = use.cpus + (vm.status?.cpus ?? 0);
      uses.set(hostName, { vms: use.vms + 1, cpus, memoryBytes: use.memoryBytes + memoryBytes });
    }
  }
  return uses;
}
