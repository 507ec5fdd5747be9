// The addresses within a run's namespace. Each guest has one to itself, which is also its gateway.
import type { MicroVMSpec } from "../api/v1alpha1/microvm.ts";

export const GUEST_IP = "10.0.2.15";
export const GUEST_NETWORK = { address: `${GUEST_IP}/24`, gateway: "10.0.2.2", dns: "10.0.2.3", mtu: 1500 };
/** The same on every host, so that a guest which migrates finds its gateway as it left it. */
export const GATEWAY_MAC = "02:67:00:00:00:01";

export const GUEST_TAP = "vm0";
/** The link that slirp4netns serves. */
export const OUTER_TAP = "out0";
/** On a Network: the link that leads there, and the bridge that joins it to the guest's tap. */
export const LAN_LINK = "lan0";
export const INNER_BRIDGE = "br0";

/** Under root, slirp4netns has this group, by which the host tells guests' connections from its own. */
export const GUESTS_GID = 39_999;

export interface Layout {
  kind: "private" | "managed" | "bridged";
  /** What the guest is told. With `dhcp` it also asks its LAN for an address, and takes its routes from that. */
  guest: typeof GUEST_NETWORK & { dhcp?: boolean };
  /** Where the namespace reaches the guest. */
  ip: string;
  /** The other addresses that the guest may send from. */
  subnet?: string;
  outer: { cidr: string; address: string; gateway: string; dns: string };
}

/** No Network can have link-local addresses. */
export const OUTER_ON_NETWORK = outerAt("169.254.253");

export function layoutOf(network: MicroVMSpec["network"]): Layout {
  if (!network) return { kind: "private", guest: GUEST_NETWORK, ip: GUEST_IP, outer: outerAt("10.0.3") };
  const outer = OUTER_ON_NETWORK;
  if (network.lease) {
    const { subnet, ...lease } = network.lease;
    const ip = lease.address.replace(/\/.*/, "");
    return { kind: "managed", guest: { ...lease, dns: lease.gateway }, ip, subnet, outer };
  }
  const gateway = "169.254.254.1";
  const ip = "169.254.254.2";
  return { kind: "bridged", guest: { address: `${ip}/30`, gateway, dns: gateway, mtu: 1500, dhcp: true }, ip, outer };
}

function outerAt(stem: string): Layout["outer"] {
  return { cidr: `${stem}.0/24`, address: `${stem}.100`, gateway: `${stem}.2`, dns: `${stem}.3` };
}
