// What VMs take up on their hosts.
import type { Host } from "../../api/host.ts";
import { moveUnderWay } from "../../api/moves.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import type { Candidate } from "./place.ts";

interface Room {
  hostName: string;
  memoryBytes: number;
}

/** For its run or while its disks are prepared, and on the host that it is moving to. */
export function roomsOf(vm: VirtualMachine): Room[] {
  const { run, reservation, phase } = vm.status ?? {};
  const move = moveUnderWay(vm);
  const own = reservation ?? (run && (!run.end || phase === "Stopping" || move) && run);
  const coming = move &&
    move.memoryBytes > 0 &&
    move.to !== (own || undefined)?.hostName && { hostName: move.to, memoryBytes: move.memoryBytes };
  return [own, coming].filter((room) => !!room);
}

export function candidateFor(host: Host, others: VirtualMachine[]): Candidate {
  const usedPorts = others.flatMap(({ spec, status }) => status?.ports ?? spec.ports ?? []);
  const candidate = { host, usedBytes: 0, usedCpus: 0, usedPorts };
  for (const other of others) {
    candidate.usedBytes += roomsOf(other).find(({ hostName }) => hostName === host.metadata.name)?.memoryBytes ?? 0;
    candidate.usedCpus += other.status?.cpus ?? 0;
  }
  return candidate;
}
