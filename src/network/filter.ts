// The nftables rules on a namespace's way out.
import { addressAt, NETWORK_PORT, parseRange } from "../api/addresses.ts";
import { type AllowEntry, HOST_ALIASES, isPrivateRange, isRange, NOT_INTERNET } from "../api/allow-list.ts";
import { allowedDomains } from "../api/allowed-names.ts";
import type { EgressPolicy } from "../api/live-settings.ts";
import { type Layout, OUTER_TAP } from "./layout.ts";

const ISCSI_PORT = 3260;
const HAS_PORTS = "meta l4proto { tcp, udp }";
const DNS = `${HAS_PORTS} th dport 53`;
/** A guest decides what goes into these sets, so each is bounded. */
const MOST_ADDRESSES_OF_A_NAME = 4096;
const MOST_DENIALS = 256;
export const DENIAL_SECONDS = 3600;
export const DENIAL_SETS = { withPorts: "denied_ports", others: "denied_protocols" };

export const REFUSE_CHAIN = `chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }`;

/** The verdicts on packets that would leave through slirp4netns. Their table needs a chain named refuse. */
export function egressRules(outer: Layout["outer"], policy: EgressPolicy, hostAddresses: string[]): string {
  const { egress, allow = [] } = policy;
  if (egress === "none" && allow.length === 0) return "goto refuse";
  const bar = (range: string): string => `ip daddr ${range} goto refuse`;
  const ranges = allow.filter(isRange);
  return [
    ...(egress === "none" ? [] : [`ip daddr ${outer.dns} ${DNS} accept`]),
    // Such a packet would leave from the host's own address, and so get onto any Network.
    `udp dport ${NETWORK_PORT} goto refuse`,
    // Longhorn serves every volume by iSCSI, to whoever can connect.
    `tcp dport ${ISCSI_PORT} goto refuse`,
    ...[...HOST_ALIASES, outer.cidr].map(bar),
    ...ranges.filter(isPrivateRange).map(openRange),
    ...(egress === "all" ? [] : [...NOT_INTERNET, ...hostAddresses]).map(bar),
    ...ranges.filter((entry) => !isPrivateRange(entry)).map(openRange),
    ...allowedDomains(policy).map(({ set, ports }) => open(`@${set}`, ports)),
    egress === "none" ? "goto refuse" : "accept",
  ].join("\n    ");
}

function openRange({ to, ports }: AllowEntry): string {
  const range = parseRange(to);
  return open(`${addressAt(range, 0)}/${range.prefix}`, ports);
}

function open(destination: string, ports: number[] | undefined): string {
  const onPorts = ports ? ` ${HAS_PORTS} th dport { ${[...new Set(ports)].join(", ")} }` : "";
  return `ip daddr ${destination}${onPorts} accept`;
}

/**
 * The table of a run's namespace. Published ports end in the namespace, so they work under any policy. Every packet
 * from the guest is judged, so a change of policy cuts the connections that it no longer allows.
 */
export function filterRules({ kind, guest, ip, outer }: Layout, policy: EgressPolicy, hostAddresses: string[]): string {
  const domains = allowedDomains(policy);
  const resolver = domains.length > 0 ? guest.gateway : outer.dns;
  const recent = `flags dynamic, timeout; timeout ${DENIAL_SECONDS}s; size ${MOST_DENIALS};`;
  return `table ip hearth {
  set ${DENIAL_SETS.withPorts} { type ipv4_addr . inet_proto . inet_service; ${recent} }
  set ${DENIAL_SETS.others} { type ipv4_addr . inet_proto; ${recent} }
  ${domains.map(({ set }) => nameSet(set)).join("\n  ")}
  chain arriving {
    type nat hook prerouting priority dstnat
    ${kind === "private" ? `ip daddr ${guest.dns} ${DNS} dnat to ${resolver}` : ""}
  }
  chain leaving {
    type nat hook postrouting priority srcnat
    oifname ${OUTER_TAP} masquerade
  }
  chain refuse {
    ${HAS_PORTS} update @${DENIAL_SETS.withPorts} { ip daddr . meta l4proto . th dport }
    meta l4proto != { tcp, udp } update @${DENIAL_SETS.others} { ip daddr . meta l4proto }
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain passing {
    type filter hook forward priority filter; policy drop
    iifname ${OUTER_TAP} ct state established,related accept
    ct state invalid drop
    ip saddr != ${ip} drop
    ${egressRules(outer, kind === "bridged" ? { egress: "none" } : policy, hostAddresses)}
  }
}
`;
}

function nameSet(name: string): string {
  return `set ${name} { type ipv4_addr; size ${MOST_ADDRESSES_OF_A_NAME}; }`;
}

/** One transaction from a policy to another. The names that stay keep the addresses that they have opened. */
export function filterChange(layout: Layout, from: EgressPolicy, to: EgressPolicy, hostAddresses: string[]): string {
  const kept = allowedDomains(to).map(({ set }) => set);
  const dropped = allowedDomains(from).filter(({ set }) => !kept.includes(set));
  return [
    "flush table ip hearth",
    // Declaring a set first lets it be deleted whether or not it was there.
    ...dropped.map(({ set }) => `table ip hearth { ${nameSet(set)}; }\ndelete set ip hearth ${set}`),
    filterRules(layout, to, hostAddresses),
  ].join("\n");
}
