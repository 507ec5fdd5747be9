// The default network. Each guest has one to itself, so they can all have the same addresses.
import { networkInterfaces } from "node:os";
import type { Egress } from "../../api/guest.ts";

export const GUEST_IP = "10.0.2.15";
export const GUEST_NETWORK = { address: `${GUEST_IP}/24`, gateway: "10.0.2.2", dns: "10.0.2.3", mtu: 1500 };

export const GUEST_TAP = "vm0";
/** The namespace's other link, which slirp4netns serves. */
export const OUTER = { tap: "out0", cidr: "10.0.3.0/24", address: "10.0.3.100", gateway: "10.0.3.2", dns: "10.0.3.3" };

/** Addresses that mean the host itself, under any `egress`. */
const HOST_ALIASES = ["0.0.0.0/8", "127.0.0.0/8", OUTER.cidr];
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

/** Input for `ip -batch`, run inside the namespace once the guest's tap exists. */
export function linkCommands(): string {
  return [
    `tuntap add ${OUTER.tap} mode tap`,
    `address add ${GUEST_NETWORK.gateway}/24 dev ${GUEST_TAP}`,
    `address add ${OUTER.address}/24 dev ${OUTER.tap}`,
    `link set ${GUEST_TAP} up`,
    `link set ${OUTER.tap} up`,
    `route add default via ${OUTER.gateway}`,
    "",
  ].join("\n");
}

/** The nftables rules of the namespace. Replies to published ports pass under any `egress`. */
export function filterRules(egress: Egress, hostAddresses: string[]): string {
  const barred = egress === "all" ? HOST_ALIASES : [...HOST_ALIASES, ...NOT_INTERNET, ...hostAddresses];
  const dns = "meta l4proto { tcp, udp } th dport 53";
  const outward = [
    `ip daddr ${OUTER.dns} ${dns} accept`,
    ...barred.map((range) => `ip daddr ${range} goto refuse`),
    "accept",
  ];
  return `table ip hearth {
  chain arriving {
    type nat hook prerouting priority dstnat
    iifname ${OUTER.tap} dnat to ${GUEST_IP}
    ip daddr ${GUEST_NETWORK.dns} ${dns} dnat to ${OUTER.dns}
  }
  chain leaving {
    type nat hook postrouting priority srcnat
    oifname ${OUTER.tap} masquerade
  }
  chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain passing {
    type filter hook forward priority filter; policy drop
    ct state established,related accept
    ct state invalid drop
    iifname ${OUTER.tap} accept
    ip saddr != ${GUEST_IP} drop
    ${(egress === "none" ? ["goto refuse"] : outward).join("\n    ")}
  }
}
`;
}

export function hostAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return all.filter(({ family }) => family === "IPv4").map(({ address }) => address);
}
