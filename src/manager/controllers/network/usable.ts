import { DEFAULT_MTU, gatewayOf, parseRange } from "../../../api/addresses.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { conditionOf, isDeleting, type KubeObject, keyFor } from "../../../api/meta.ts";
import type { Egress } from "../../../api/v1alpha1/guest.ts";
import type { MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { Network } from "../../../api/v1alpha1/network.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";
import { podSubnetOf } from "../market/rental/own.ts";
import { membersOf } from "./members.ts";

export type Connectivity = Pick<MicroVMSpec, "network" | "egress">;

const STRICTEST_FIRST: Egress[] = ["none", "internet", "all"];

export function strictestEgress(limit: Egress, other: Egress | undefined): Egress {
  return STRICTEST_FIRST.find((each) => each === limit || each === other) ?? limit;
}

export function admits({ spec }: Network, user: KubeObject): boolean {
  return spec.namespaces?.includes(fullNamespace(user)) ?? true;
}

export function notAdmitted(network: string, user: KubeObject): Blocker {
  const message = `Network "${network}" does not list ${fullNamespace(user)} in its spec.namespaces`;
  return { reason: "NetworkNotAllowed", message };
}

/** How a run of a VM is connected, or why none can be yet. */
export async function connectivityOf(context: ManagerContext, vm: VirtualMachine): Promise<Connectivity | Blocker> {
  const { api, networks } = context;
  const { network: name, egress = vm.status?.inherited?.egress } = vm.spec;
  if (!name) return { egress: egress ?? "internet" };
  const network = await getConfirmed(api, networks, keyFor(name));
  const member = network && membersOf(network).get(vm.metadata.uid);
  const subject = `Network "${name}"`;
  if (!network || (isDeleting(network) && !member)) {
    return { reason: "NetworkNotFound", message: `${subject} ${network ? "is being deleted" : "does not exist"}` };
  }
  if (!admits(network, vm)) return notAdmitted(name, vm);
  const { cidr, bridge, mtu = DEFAULT_MTU, egress: most = "internet" } = network.spec;
  if (bridge && egress && egress !== "all") {
    return {
      reason: "Unsupported",
      message: `${subject} is an existing bridge, where spec.egress can't be enforced; set it to all`,
    };
  }
  if (!member) {
    const full = conditionOf(network.status, "Ready")?.reason === "Full";
    return { reason: "NoAddress", message: full ? `${subject} has no address left` : `waiting to join ${subject}` };
  }
  const { uid } = network.metadata;
  if (!cidr) return { egress: "all", network: { name, uid, bridge } };
  const range = parseRange(cidr);
  const lease = {
    address: `${member.ip}/${range.prefix}`,
    gateway: gatewayOf(range),
    mtu,
    subnet: podSubnetOf(context, vm),
  };
  return {
    egress: strictestEgress(most, egress),
    network: { name, uid, lease },
  };
}
