// Queues the VMs that wait for capacity. VMs with the same needs get the same answer, so they share a line, and new
// capacity enqueues only the first of each line. If that VM's answer changes, the next is enqueued.
import { conditionOf, isDeleting, type Key, keyOf, keyText, parseKey } from "../../api/meta.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Cache } from "../../kube/runtime/cache.ts";
import { UNPLACED } from "./place.ts";

const NO_CAPACITY = [...UNPLACED, "Queued", "NotReady"];
const ANY_HOST = "";

export interface Waiting {
  /** What a host has free or can do has changed. */
  changedOn(hostName: string): void;
  /** Call when a VM's reconcile failed. If it was enqueued as the first of its line, the others are enqueued too. */
  skipFailed(key: Key): void;
}

interface Place {
  /** The one host that can end the wait, if there is just one. */
  hostName: string;
  line: string;
}

function placeOf(vm: VirtualMachine | undefined): Place | undefined {
  const ready = conditionOf(vm?.status, "Ready");
  const migratable = conditionOf(vm?.status, "Migratable");
  const toStart = ready?.reason && NO_CAPACITY.includes(ready.reason);
  const toMigrate = migratable?.reason && NO_CAPACITY.includes(migratable.reason);
  if (!vm || !(toStart || toMigrate) || isDeleting(vm)) return undefined;
  if (toMigrate) return { hostName: ANY_HOST, line: vm.metadata.uid };
  const { userData: _userData, entrypoint: _entrypoint, ...asked } = vm.spec;
  const { rootVolume, reservation, agent, vmm } = vm.status ?? {};
  const home = rootVolume && asked.root.driver === "local" ? agent?.hostName : undefined;
  const isAlone = rootVolume || reservation || asked.volumes?.length;
  return {
    hostName: asked.hostName ?? home ?? ANY_HOST,
    line: isAlone ? vm.metadata.uid : JSON.stringify([vm.workspace, vm.metadata.namespace, asked, vmm, ready?.message]),
  };
}

export function trackWaiting(vms: Cache<VirtualMachine>, enqueue: (key: Key) => void): Waiting {
  /** By host and then by line, the keys of its VMs in the order in which they joined. */
  const hosts = new Map<string, Map<string, Set<string>>>();
  /** The VMs that have been enqueued as the first of their line. */
  const asked = new Set<string>();

  function askFirst([first]: Set<string>): void {
    if (first === undefined) return;
    asked.add(first);
    enqueue(parseKey(first));
  }

  function join({ hostName, line }: Place, key: string): void {
    const lines = hosts.get(hostName) ?? new Map<string, Set<string>>();
    hosts.set(hostName, lines.set(line, (lines.get(line) ?? new Set<string>()).add(key)));
  }

  function leave({ hostName, line }: Place, key: string): void {
    const lines = hosts.get(hostName);
    const members = lines?.get(line);
    if (!lines || !members) return;
    members.delete(key);
    if (asked.delete(key)) askFirst(members);
    if (members.size === 0) lines.delete(line);
    if (lines.size === 0) hosts.delete(hostName);
  }

  vms.track((before, after) => {
    const from = placeOf(before);
    const to = placeOf(after);
    if (from?.line === to?.line && from?.hostName === to?.hostName) return;
    if (before && from) leave(from, keyText(keyOf(before)));
    if (after && to) join(to, keyText(keyOf(after)));
  });

  return {
    changedOn(hostName) {
      for (const name of [hostName, ANY_HOST]) for (const members of hosts.get(name)?.values() ?? []) askFirst(members);
    },
    skipFailed(key) {
      const failed = keyText(key);
      const place = placeOf(vms.get(key));
      const members = place && hosts.get(place.hostName)?.get(place.line);
      if (!asked.delete(failed) || !members) return;
      for (const other of members) if (other !== failed) enqueue(parseKey(other));
    },
  };
}
