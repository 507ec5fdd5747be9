import { isIPv4 } from "node:net";
import { parseRange, usableAddresses } from "../../../api/addresses.ts";
import { Clusters } from "../../../api/kinds.ts";
import { condition, isDeleting } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { Network, NetworkMember, NetworkStatus } from "../../../api/v1alpha1/network.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";

/** Every host reads the whole list, and an object has a size limit. */
const MOST_MEMBERS = 4096;

export interface ObservedNetwork {
  network: Network;
  vni: number;
  /** The members whose VM or run still exists. A live read has confirmed that the others are gone. */
  remaining: NetworkMember[];
  /** The VMs and Clusters that may join the Network, and have not yet. */
  joining: (VirtualMachine | Cluster)[];
  /** The UIDs of the members that are being deleted. */
  leaving: Set<string>;
  hosts: Host[];
  barred: NonNullable<NetworkStatus["barred"]>;
}

/** Only this decision assigns addresses, so one status write settles who has which. */
export function decideNetwork({
  network,
  vni,
  remaining,
  joining,
  leaving,
  hosts,
  barred,
}: ObservedNetwork): Decision<NetworkStatus, never> {
  const { cidr } = network.spec;
  const before = network.status ?? {};
  if (isDeleting(network) && remaining.length === 0) return { status: before, release: true };

  const carriers = hosts
    .filter(({ status }) => status?.bridged && isIPv4(status.address ?? ""))
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  const peers = carriers.map(({ metadata: { name }, status }) => ({
    name,
    address: status?.address ?? "",
    publicKey: status?.wireguardKey,
    ip: before.hosts?.find((peer) => peer.name === name)?.ip,
  }));
  const isWanted = joining.length > 0 || peers.some(({ ip }) => ip === undefined);
  const usable = cidr && isWanted ? usableAddresses(parseRange(cidr)) : [];
  const taken = new Set([...remaining, ...peers].map(({ ip }) => ip));
  const free = new Set(usable.filter((ip) => !taken.has(ip)));
  const take = (ip: string | undefined): string | undefined => (ip !== undefined && free.delete(ip) ? ip : undefined);

  // After the Network was removed by force and made again, VMs get back the addresses that they had.
  const returning = new Map(joining.map((vm) => [vm, take(vm.status?.ip)]));
  // A host works without an address, so hosts take only from the top quarter of the range.
  const forHosts = usable.slice(usable.length - Math.floor(usable.length / 4)).reverse();
  for (const peer of peers) peer.ip ??= take(forHosts.find((ip) => free.has(ip)));
  const members = [...remaining];
  for (const vm of isDeleting(network) ? [] : joining) {
    const namespace = fullNamespace(vm);
    const { name, uid } = vm.metadata;
    const ip = returning.get(vm) ?? take(free.values().next().value);
    const cluster = vm.kind === Clusters.kind || undefined;
    if ((ip || !cidr) && members.length < MOST_MEMBERS) members.push({ namespace, name, uid, ip, cluster });
  }

  const status = (reason: Reason, message: string | undefined, { ready }: { ready: boolean }): NetworkStatus => ({
    vni,
    members,
    message,
    hosts: cidr ? peers : undefined,
    barred: barred.length > 0 ? barred : undefined,
    usedBy: usedBy(members.filter(({ uid }) => !leaving.has(uid)).map(describeMember)),
    conditions: [condition("Ready", ready, reason, message)],
  });
  if (isDeleting(network) && remaining[0])
    return { status: status("InUse", `waiting for ${describeMember(remaining[0])} to be deleted`, { ready: false }) };
  const problemOn = (host: Host): string | undefined => host.status?.unusableNetworks?.[network.metadata.name];
  const [failing] = carriers.filter(problemOn);
  const failure = failing && `on host "${failing.metadata.name}", ${problemOn(failing)}`;
  if (carriers.every(problemOn))
    return {
      status: status("NoHost", failure ?? "no host can carry it; that needs hearth to run as root", { ready: false }),
    };
  const full = members.length < remaining.length + joining.length;
  return { status: status(full ? "Full" : "Ready", full ? "it has no address left" : failure, { ready: true }) };
}

function describeMember({ cluster, namespace, name }: NetworkMember): string {
  return `${cluster ? "Cluster" : "VM"} ${namespace}/${name}`;
}
