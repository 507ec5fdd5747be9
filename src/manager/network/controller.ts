import { isIPv4 } from "node:net";
import { Clusters, VirtualMachines } from "../../api/kinds.ts";
import { isDeleting, keyFor } from "../../api/meta.ts";
import { FINALIZERS, hostOf, parentOf, shortID } from "../../api/names.ts";
import type { Network, NetworkMember } from "../../api/network.ts";
import { type RunningController, startController } from "../../kube/controller.ts";
import type { ManagerContext } from "../context.ts";
import { decideNetwork, type SeenNetwork } from "./decide.ts";
import { admits } from "./usable.ts";

export function startNetworkController(context: ManagerContext): RunningController {
  const { api, clusters, hosts, microVMs, networks, vms } = context;
  const vmsOn = vms.index(({ spec }) => [spec.network]);
  const clustersOn = clusters.index(({ status }) => [status?.site?.network]);
  const processesOf = context.processes.index((process) => [parentOf(process)?.uid]);
  const runsOf = microVMs.index((microVM) => [parentOf(microVM)?.uid]);

  const endingOn = microVMs.index((microVM) => [isDeleting(microVM) ? microVM.spec.network?.uid : undefined]);

  function freshVni({ metadata }: Network): number {
    for (let attempt = 0; ; attempt++) {
      const vni = Number.parseInt(shortID(`${metadata.uid}/${attempt}`, 6), 16);
      if (vni > 0 && !networks.list().some(({ status }) => status?.vni === vni)) return vni;
    }
  }

  async function remains({ namespace, name, uid, cluster }: NetworkMember): Promise<boolean> {
    const key = keyFor(name, namespace);
    if (cluster) {
      if (clusters.get(key)?.metadata.uid === uid || processesOf(uid).length > 0) return true;
      return (await api.get(Clusters, key))?.metadata.uid === uid;
    }
    if (vms.get(key)?.metadata.uid === uid || runsOf(uid).length > 0) return true;
    return (await api.get(VirtualMachines, key))?.metadata.uid === uid;
  }

  async function observe(network: Network): Promise<SeenNetwork> {
    const { members = [], vni = freshVni(network) } = network.status ?? {};
    const staying = await Promise.all(members.map(remains));
    const known = new Set(members.map(({ uid }) => uid));
    return {
      ...{ network, vni, hosts: hosts.list() },
      barred: endingOn(network.metadata.uid)
        .flatMap((microVM) => {
          const { spec, status } = hosts.get(keyFor(hostOf(microVM))) ?? {};
          return spec?.fence && status?.address && isIPv4(status.address)
            ? [{ address: status.address, mac: microVM.spec.mac }]
            : [];
        })
        .sort((a, b) => (a.mac + a.address < b.mac + b.address ? -1 : 1)),
      remaining: members.filter((_, index) => staying[index]),
      joining: [...clustersOn(network.metadata.name), ...vmsOn(network.metadata.name)].filter(
        (each) => !known.has(each.metadata.uid) && !isDeleting(each) && admits(network, each),
      ),
    };
  }

  const controller = startController(context, {
    cache: networks,
    finalizer: FINALIZERS.network,
    observe,
    decide: decideNetwork,
    act: async (_action: never) => {},
  });
  vms.onChange(({ spec, metadata }, previous, gone) => {
    if (previous && previous.metadata.uid !== metadata.uid) controller.wakeAll();
    else if (spec.network && (gone || !previous)) controller.wake(keyFor(spec.network));
  });
  microVMs.onChange((microVM, _previous, gone) => {
    const { network } = microVM.spec;
    if (network && (gone || isDeleting(microVM))) controller.wake(keyFor(network.name));
  });
  clusters.onChange(({ status }, previous, gone) => {
    if (status?.site && (gone || !previous?.status?.site)) controller.wake(keyFor(status.site.network));
  });
  context.processes.onChange(({ spec }, _previous, gone) => {
    if (gone && spec.sandbox) controller.wake(keyFor(spec.sandbox.network.name));
  });
  hosts.onChange(controller.wakeAll);
  return controller;
}
