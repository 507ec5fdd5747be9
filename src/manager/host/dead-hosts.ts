import { Disks, HostProcesses, Hosts, MicroVMs } from "../../api/kinds.ts";
import { isDeleting, type Kind, type KubeObject, keyFor, keyOf } from "../../api/meta.ts";
import { FINALIZERS, hostOf } from "../../api/names.ts";
import { hasFinalizer, removeFinalizer } from "../../kube/finalizers.ts";
import { startPeriodic } from "../../kube/periodic.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import { isPoweredOff } from "./availability.ts";

/**
 * Completes deletions for hosts that are stated to be powered off or were removed, whose agents never will. Should
 * one return, its sweep stops what has no object, and reports the disks.
 */
export function startDeadHostSweep(context: ManagerContext): void {
  const { api, hosts, microVMs, disks, processes } = context;
  async function release<T extends KubeObject>(
    kind: Kind<T>,
    objects: T[],
    host: string,
    finalizer: string,
  ): Promise<void> {
    for (const object of objects.filter(
      (each) => hostOf(each) === host && isDeleting(each) && hasFinalizer(each, finalizer),
    )) {
      await removeFinalizer(api, kind, object, finalizer);
    }
  }
  startPeriodic(context, { name: "dead host sweep", firstMs: 0, everyMs: 5000 }, async () => {
    for (const host of hosts.list().filter(isPoweredOff)) {
      if (!isPoweredOff(await api.get(Hosts, keyOf(host)))) continue;
      await release(MicroVMs, microVMs.list(), host.metadata.name, FINALIZERS.microVM);
      await release(HostProcesses, processes.list(), host.metadata.name, FINALIZERS.hostProcess);
      await release(Disks, disks.list(), host.metadata.name, FINALIZERS.disk);
    }
    // Not its MicroVMs: a guest may run on, though its Host was deleted.
    for (const name of new Set([...processes.list(), ...disks.list()].filter(isDeleting).map(hostOf))) {
      if (await getConfirmed(api, hosts, keyFor(name))) continue;
      await release(HostProcesses, processes.list(), name, FINALIZERS.hostProcess);
      await release(Disks, disks.list(), name, FINALIZERS.disk);
    }
  });
}
