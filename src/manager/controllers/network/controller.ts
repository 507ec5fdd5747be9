import { isIPv4 } from "node:net";
import { Clusters, VirtualMachines } from "../../../api/kinds.ts";
import { isDeleting, type KubeObject, keyFor } from "../../../api/meta.ts";
import { FINALIZERS, hostOf, shortID } from "../../../api/names.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { Network, NetworkMember } from "../../../api/v1alpha1/network.ts";
import { keyIn } from "../../../api/workspaces.ts";
import { UnknownWorkspace } from "../../../kube/client/api.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import type { ManagerContext } from "../../context.ts";
import { byParentUID } from "../../indexes.ts";
import { decideNetwork, type ObservedNetwork } from "./decide.ts";
import { membersOf } from "./members.ts";
import { admits } from "./usable.ts";

export function startNetworkController(context: ManagerContext): RunningController {
  const { api, clusters, hosts, microVMs, networks, vms } = context;
  const vmsOn = vms.index(({ spec }) => [spec.network]);
  const clustersOn = clusters.index(({ status }) => [status?.site?.network]);
  const processesOf = context.processes.index((process) => (process.spec.sandbox ? byParentUID(process) : []));
  const runsOf = microVMs.index(byParentUID);
  const withVni = networks.index(({ status }) => [status?.vni?.toString()]);
  const endingOn = microVMs.index((microVM) => [isDeleting(microVM) ? microVM.spec.network?.uid : undefined]);

  function freshVni({ metadata }: Network): number {
    for (let attempt = 0; ; attempt++) {
      const vni = Number.parseInt(shortID(`${metadata.uid}/${attempt}`, 6), 16);
      if (vni > 0 && withVni.count(`${vni}`) === 0) return vni;
    }
  }

  function isKnown({ uid, cluster }: NetworkMember): boolean {
    return cluster
      ? clusters.withUID(uid) !== undefined || processesOf.count(uid) > 0
      : vms.withUID(uid) !== undefined || runsOf.count(uid) > 0;
  }

  /** A member whose workspace can't be read keeps its address, and does not hold up the others. */
  async function exists({ namespace, name, uid, cluster }: NetworkMember): Promise<boolean> {
    const key = keyIn(namespace, name);
    return api.get<KubeObject>(cluster ? Clusters : VirtualMachines, key).then(
      (object) => object?.metadata.uid === uid,
      (error) => error instanceof UnknownWorkspace || Promise.reject(error),
    );
  }

  async function observe(network: Network): Promise<ObservedNetwork> {
    const { members = [], vni = freshVni(network) } = network.status ?? {};
    const staying = await Promise.all(members.map((member) => isKnown(member) || exists(member)));
    const known = membersOf(network);
    const naming = [...clustersOn(network.metadata.name), ...vmsOn(network.metadata.name)];
    return {
      leaving: new Set(naming.filter(isDeleting).map(({ metadata }) => metadata.uid)),
      network,
      vni,
      hosts: hosts.list(),
      barred: endingOn(network.metadata.uid)
        .flatMap((microVM) => {
          const { spec, status } = hosts.get(keyFor(hostOf(microVM))) ?? {};
          return spec?.fence && status?.address && isIPv4(status.address)
            ? [{ address: status.address, mac: microVM.spec.mac }]
            : [];
        })
        .sort((a, b) => (a.mac + a.address < b.mac + b.address ? -1 : 1)),
      remaining: members.filter((_, index) => staying[index]),
      joining: naming.filter((each) => !known.has(each.metadata.uid) && !isDeleting(each) && admits(network, each)),
    };
  }

  const controller = startController(context, {
    cache: networks,
    finalizer: FINALIZERS.network,
    observe,
    decide: decideNetwork,
    act: async (_action: never) => {},
  });
  vms.onChange((vm, previous, gone) => {
    const { spec, metadata } = vm;
    const isNews = !previous || previous.spec.network !== spec.network || isDeleting(previous) !== isDeleting(vm);
    const replaced = previous !== undefined && previous.metadata.uid !== metadata.uid;
    if (replaced && previous.spec.network) controller.enqueue(keyFor(previous.spec.network));
    if (spec.network && (gone || replaced || isNews)) controller.enqueue(keyFor(spec.network));
  });
  microVMs.onChange((microVM, _previous, gone) => {
    const { network } = microVM.spec;
    if (network && (gone || isDeleting(microVM))) controller.enqueue(keyFor(network.name));
  });
  clusters.onChange((cluster, previous, gone) => {
    const { status } = cluster;
    if (status?.site && (gone || !previous?.status?.site || isDeleting(cluster)))
      controller.enqueue(keyFor(status.site.network));
  });
  context.processes.onChange(({ spec }, _previous, gone) => {
    if (gone && spec.sandbox) controller.enqueue(keyFor(spec.sandbox.network.name));
  });
  const gist = ({ spec, status }: Host): string =>
    JSON.stringify([spec.fence, status?.address, status?.wireguardKey, status?.bridged, status?.unusableNetworks]);
  hosts.onChange(
    (host, previous, gone) => (gone || !previous || gist(host) !== gist(previous)) && controller.enqueueAll(),
  );
  return controller;
}
