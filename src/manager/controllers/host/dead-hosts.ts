import { HostProcesses, Hosts, Namespaces } from "../../../api/kinds.ts";
import { isDeleting, type KubeObject, keyFor, keyOf } from "../../../api/meta.ts";
import { FINALIZERS, hostNamespace, hostOf, LABELS } from "../../../api/names.ts";
import { Cache } from "../../../kube/runtime/cache.ts";
import { hasFinalizer, removeFinalizer } from "../../../kube/runtime/finalizers.ts";
import { startPeriodic } from "../../../kube/runtime/periodic.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";
import { isPoweredOff } from "./availability.ts";

/** No host has this name. */
const ANYWHERE = "*";

/** The objects of one kind whose deletion waits for an agent. */
interface Deletions {
  hosts(): string[];
  release(host: string): Promise<void>;
}

/**
 * Removes the finalizers of deleted objects on hosts that were declared powered off or were removed, since their agents
 * never will. If such a host returns, its sweep stops the units that have no object, and reports the disks.
 */
export function startDeadHostSweep(context: ManagerContext): void {
  const { api, hosts } = context;

  function deletionsIn<T extends KubeObject>(cache: Cache<T>, finalizer: string): Deletions {
    const held = cache.index((each) =>
      isDeleting(each) && hasFinalizer(each, finalizer) ? [ANYWHERE, hostOf(each)] : [],
    );
    return {
      hosts: () => held(ANYWHERE).map(hostOf),
      async release(host) {
        for (const object of held(host)) await removeFinalizer(api, cache.kind, object, finalizer);
      },
    };
  }
  const microVMs = deletionsIn(context.microVMs, FINALIZERS.microVM);
  const processes = deletionsIn(context.processes, FINALIZERS.hostProcess);
  const disks = deletionsIn(context.disks, FINALIZERS.disk);
  const namespaces = new Cache(context, Namespaces, { labels: { [LABELS.host]: true } });

  startPeriodic(context, { name: "dead host sweep", firstMs: 0, everyMs: 5000 }, async () => {
    for (const host of hosts.list().filter(isPoweredOff)) {
      if (!isPoweredOff(await api.get(Hosts, keyOf(host)))) continue;
      for (const deletions of [microVMs, processes, disks]) await deletions.release(host.metadata.name);
    }
    // A removed host's MicroVMs keep their finalizers: a guest may still run, though its Host was deleted.
    for (const name of new Set([...processes.hosts(), ...disks.hosts()])) {
      if (await getConfirmed(api, hosts, keyFor(name))) continue;
      for (const deletions of [processes, disks]) await deletions.release(name);
    }
    // The cache holds only tenants' processes, and any other would keep a removed host's namespace for ever.
    for (const { metadata } of namespaces.list().filter(isDeleting)) {
      if (await getConfirmed(api, hosts, keyFor(metadata.name.slice(hostNamespace("").length)))) continue;
      for (const process of (await api.list(HostProcesses, { namespace: metadata.name })).items) {
        if (isDeleting(process) && hasFinalizer(process, FINALIZERS.hostProcess))
          await removeFinalizer(api, HostProcesses, process, FINALIZERS.hostProcess);
      }
    }
  });
}
