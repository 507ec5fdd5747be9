// A run's namespace as its guest's gateway: the way out, and the way in for SSH and published ports.

import { networkInterfaces } from "node:os";
import { VXLAN_PORT } from "../../api/addresses.ts";
import type { Egress } from "../../api/guest.ts";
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
    `address add ${outer.address}/24 dev ${OUTER_TAP}`,
    `link set ${inner} address ${GATEWAY_MAC} up`,
    `link set ${OUTER_TAP} up`,
    `route add default via ${outer.gateway}`,
    "",
  ].join("\n");
}

/** The nftables rules for what the namespace routes. Replies to published ports pass under any `egress`. */
export function filterRules({ kind, guest, ip, outer }: Layout, egress: Egress, hostAddresses: string[]): string {
  const barred = [...HOST_ALIASES, outer.cidr, ...(egress === "all" ? [] : [...NOT_INTERNET, ...hostAddresses])];
  const dns = "meta l4proto { tcp, udp } th dport 53";
  const outward = [
    `ip daddr ${outer.dns} ${dns} accept`,
    // It would leave from the host's own address, and so get onto any Network.
    `udp dport ${VXLAN_PORT} goto refuse`,
    ...barred.map((range) => `ip daddr ${range} goto refuse`),
    "accept",
  ];
  return `table ip hearth {
  chain arriving {
    type nat hook prerouting priority dstnat
    iifname ${OUTER_TAP} dnat to ${ip}
    ${kind === "private" ? `ip daddr ${guest.dns} ${dns} dnat to ${outer.dns}` : ""}
  }
  chain leaving {
    type nat hook postrouting priority srcnat
    oifname ${OUTER_TAP} masquerade
    ${kind === "bridged" ? `oifname ${INNER_BRIDGE} masquerade` : ""}
  }
  chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain passing {
    type filter hook forward priority filter; policy drop
    ct state established,related accept
    ct state invalid drop
    iifname ${OUTER_TAP} accept
    ip saddr != ${ip} drop
    ${(egress === "none" || kind === "bridged" ? ["goto refuse"] : outward).join("\n    ")}
  }
}
`;
}

export function hostAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all.filter(({ family }) => family === "IPv4").map(({ address }) => address);
}
