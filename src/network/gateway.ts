// A run's namespace as its guest's gateway: its links, and the host's addresses that it bars.

import { networkInterfaces } from "node:os";
import { GATEWAY_MAC, GUEST_TAP, INNER_BRIDGE, LAN_LINK, type Layout, OUTER_TAP } from "./layout.ts";

/** Input for `ip -batch`, run inside the namespace once the guest's tap and any link to a Network exist. */
export function linkCommands({ kind, guest, outer }: Layout): string {
  const inner = kind === "private" ? GUEST_TAP : INNER_BRIDGE;
  const bridging = [
    `link add ${INNER_BRIDGE} type bridge mcast_snooping 0`,
    ...[GUEST_TAP, LAN_LINK].map((link) => `link set ${link} mtu ${guest.mtu} master ${INNER_BRIDGE} up`),
  ];
  return [
    ...(kind === "private" ? [] : bridging),
    `tuntap add ${OUTER_TAP} mode tap`,
    `address add ${guest.address.replace(/^[^/]*/, guest.gateway)} dev ${inner}`,
    // The guest asks for its resolver's address by ARP, which only a local address answers.
    ...(guest.dns === guest.gateway ? [] : [`address add ${guest.dns}/32 dev ${inner}`]),
    `address add ${outer.address}/24 dev ${OUTER_TAP}`,
    `link set ${inner} address ${GATEWAY_MAC} up`,
    `link set ${OUTER_TAP} up`,
    `route add default via ${outer.gateway}`,
    "",
  ].join("\n");
}

export function hostAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all.filter(({ family }) => family === "IPv4").map(({ address }) => address);
}
