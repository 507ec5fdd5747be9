import { DEFAULT_MTU, gatewayOf, parseRange } from "../../../api/addresses.ts";
import type { Blocker } from "../../../api/blocker.ts";
import type { EgressPolicy } from "../../../api/live-settings.ts";
import { conditionOf, isDeleting, type KubeObject, keyFor } from "../../../api/meta.ts";
import type { Egress } from "../../../api/v1alpha1/guest.ts";
import type { MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { Network } from "../../../api/v1alpha1/network.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { podSubnetOf } from "../market/rental/own.ts";
import { ceilingOf, strictestEgress, withinCeiling } from "./ceiling.ts";
import { membersOf } from "./members.ts";

export interface PermittedPolicy extends EgressPolicy {
  /** What the VM asks for and a ceiling does not permit. */
  cut?: string;
}

export type Connectivity = PermittedPolicy & Pick<MicroVMSpec, "network">;

/** No new run can be connected. A run that is connected already is still held to the policy. */
export type BlockedConnectivity = Blocker & { policy: PermittedPolicy };

export function admits({ spec }: Network, user: KubeObject): boolean {
  return spec.namespaces?.includes(fullNamespace(user)) ?? true;
}

export function notAdmitted(network: string, user: KubeObject): Blocker {
  const message = `Network "${network}" does not list ${fullNamespace(user)} in its spec.namespaces`;
  return { reason: "NetworkNotAllowed", message };
}

/** How a run of a VM is connected, or why none can be yet. */
export async function connectivityOf(
  context: ManagerContext,
  vm: VirtualMachine,
): Promise<Connectivity | BlockedConnectivity> {
  const name = vm.spec.network;
  const network = name ? await getConfirmed(context.api, context.networks, keyFor(name)) : undefined;
  const policy = permittedPolicy(context, vm, network);
  if (!name) return policy;
  const attachment = attachmentTo(context, vm, name, network);
  return isBlocker(attachment) ? { ...attachment, policy } : { ...policy, network: attachment };
}

export function policyIn(connectivity: Connectivity | BlockedConnectivity): PermittedPolicy {
  return isBlocker(connectivity) ? connectivity.policy : connectivity;
}

function askedEgress({ spec, status }: VirtualMachine): Egress | undefined {
  return spec.egress ?? status?.inherited?.egress;
}

function permittedPolicy(context: ManagerContext, vm: VirtualMachine, network: Network | undefined): PermittedPolicy {
  const { network: name, allow } = vm.spec;
  const egress = askedEgress(vm);
  const ceiling = ceilingOf(context, vm);
  if (!name) return withinCeiling({ egress: egress ?? strictestEgress(ceiling.egress, "internet"), allow }, ceiling);
  if (!network) return { egress: "none" };
  if (network.spec.bridge) return withinCeiling({ egress: egress ?? "all" }, ceiling);
  const most = network.spec.egress ?? "internet";
  const asked = { egress: strictestEgress(most, egress ?? ceiling.egress), allow };
  const onNetwork = withinCeiling(asked, { subject: `Network "${name}"`, egress: most, allow: [] });
  const permitted = withinCeiling(onNetwork, ceiling);
  return { ...permitted, cut: permitted.cut ?? onNetwork.cut };
}

function attachmentTo(
  context: ManagerContext,
  vm: VirtualMachine,
  name: string,
  network: Network | undefined,
): NonNullable<MicroVMSpec["network"]> | Blocker {
  const member = network && membersOf(network).get(vm.metadata.uid);
  const subject = `Network "${name}"`;
  if (!network || (isDeleting(network) && !member)) {
    return { reason: "NetworkNotFound", message: `${subject} ${network ? "is being deleted" : "does not exist"}` };
  }
  if (!admits(network, vm)) return notAdmitted(name, vm);
  const { cidr, bridge, mtu = DEFAULT_MTU } = network.spec;
  if (bridge && (askedEgress(vm) ?? "all") !== "all") {
    return {
      reason: "Unsupported",
      message: `${subject} is an existing bridge, where spec.egress can't be enforced; set it to all`,
    };
  }
  const ceiling = ceilingOf(context, vm);
  if (bridge && ceiling.egress !== "all") {
    return {
      reason: "NetworkNotAllowed",
      message: `${subject} is an existing bridge, where the egress ceiling of ${ceiling.subject} can't be enforced`,
    };
  }
  if (!member) {
    const full = conditionOf(network.status, "Ready")?.reason === "Full";
    return { reason: "NoAddress", message: full ? `${subject} has no address left` : `waiting to join ${subject}` };
  }
  const { uid } = network.metadata;
  if (!cidr) return { name, uid, bridge };
  const range = parseRange(cidr);
  const lease = {
    address: `${member.ip}/${range.prefix}`,
    gateway: gatewayOf(range),
    mtu,
    subnet: podSubnetOf(context, vm),
  };
  return { name, uid, lease };
}
