// A run's namespace as its guest's gateway: its links, and the filter on its way out.

import { networkInterfaces } from "node:os";
import { NETWORK_PORT, overlaps, parseRange } from "../api/addresses.ts";
import type { Egress } from "../api/v1alpha1/guest.ts";
import { GATEWAY_MAC, GUEST_TAP, INNER_BRIDGE, LAN_LINK, type Layout, OUTER_TAP } from "./layout.ts";

/** Addresses that mean the host itself, under any `egress`. */
const HOST_ALIASES = ["0.0.0.0/8", "127.0.0.0/8"];
const NOT_INTERNET = [
  "10.0.0.0/8",
  "100.64.0.0/10",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "198.18.0.0/15",
  "224.0.0.0/3",
];

const ISCSI_PORT = 3260;

export function isPublic(address: string): boolean {
  return ![...HOST_ALIASES, ...NOT_INTERNET].some((range) => overlaps(parseRange(range), parseRange(address)));
}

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

const DNS = "meta l4proto { tcp, udp } th dport 53";

export const REFUSE_CHAIN = `chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }`;

/** The verdicts on new connections that would leave through slirp4netns. Their table needs `REFUSE_CHAIN`. */
export function egressRules(outer: Layout["outer"], egress: Egress, hostAddresses: string[]): string {
  if (egress === "none") return "goto refuse";
  const barred = [...HOST_ALIASES, outer.cidr, ...(egress === "all" ? [] : [...NOT_INTERNET, ...hostAddresses])];
  return [
    `ip daddr ${outer.dns} ${DNS} accept`,
    // Such a packet would leave from the host's own address, and so get onto any Network.
    `udp dport ${NETWORK_PORT} goto refuse`,
    // Longhorn serves every volume by iSCSI, to whoever can connect.
    `tcp dport ${ISCSI_PORT} goto refuse`,
    ...barred.map((range) => `ip daddr ${range} goto refuse`),
    "accept",
  ].join("\n    ");
}

/** The nftables rules for what the namespace routes. Published ports end in the namespace, so they work under any `egress`. */
export function filterRules({ kind, guest, ip, outer }: Layout, egress: Egress, hostAddresses: string[]): string {
  return `table ip hearth {
  chain arriving {
    type nat hook prerouting priority dstnat
    ${kind === "private" ? `ip daddr ${guest.dns} ${DNS} dnat to ${outer.dns}` : ""}
  }
  chain leaving {
    type nat hook postrouting priority srcnat
    oifname ${OUTER_TAP} masquerade
  }
  ${REFUSE_CHAIN}
  chain passing {
    type filter hook forward priority filter; policy drop
    ct state established,related accept
    ct state invalid drop
    ip saddr != ${ip} drop
    ${egressRules(outer, kind === "bridged" ? "none" : egress, hostAddresses)}
  }
}
`;
}

export function hostAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all.filter(({ family }) => family === "IPv4").map(({ address }) => address);
}
