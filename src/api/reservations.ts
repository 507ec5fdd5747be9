import { migrationUnderWay } from "./active-migration.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

/** What a VM takes up on one host. */
interface Reservation {
  hostName: string;
  memoryBytes: number;
}

/** A VM reserves memory for its run unless that is paused, while it waits for its Volumes, and on the target of its active migration. */
export function reservationsOf(vm: VirtualMachine): Reservation[] {
  const { run, reservation, phase } = vm.status ?? {};
  const migration = migrationUnderWay(vm);
  const own = reservation ?? (run && !run.paused && (!run.end || phase === "Stopping" || migration) && run);
  const incoming = migration &&
    migration.memoryBytes > 0 &&
    migration.to !== (own || undefined)?.hostName && { hostName: migration.to, memoryBytes: migration.memoryBytes };
  return [own, incoming].filter((each) => !!each);
}
