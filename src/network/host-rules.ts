// A Network's nftables tables: one in the host's own namespace, and one in WireGuard's.
import { NETWORK_PORT } from "../api/addresses.ts";
import type { Network } from "../api/v1alpha1/network.ts";
import { linkOf } from "./host-link.ts";
import { GUESTS_GID } from "./layout.ts";
import { runIn } from "./links.ts";

/** Where VXLAN's identifier and the inner frame's source are, in bits from the start of the UDP header. */
const VNI = "@th,96,24";
const INNER_SOURCE = "@th,176,48";

/** Guests' connections leave through slirp4netns as the host's own, and must not enter a Network that way. */
export function addHostRules(id: string): Promise<void> {
  const chain = `chain leaving { type filter hook output priority filter; oifname ${linkOf(id)} meta skgid ${GUESTS_GID} reject; }`;
  return replaceTable(undefined, id, chain);
}

export function removeHostRules(id: string): Promise<void> {
  return replaceTable(undefined, id, undefined);
}

/** Drops the frames of guests' old copies on fenced hosts. Without a Network it removes the table. */
export function barFencedCopies(underlay: string, id: string, network: Network | undefined): Promise<void> {
  const { vni, barred = [] } = network?.status ?? {};
  const drops = barred.map(
    ({ address, mac }) =>
      `ip saddr ${address} udp dport ${NETWORK_PORT} ${VNI} ${vni} ${INNER_SOURCE} 0x${mac.replaceAll(":", "")} drop;`,
  );
  const chain = `chain arriving { type filter hook input priority filter; ${drops.join(" ")} }`;
  return replaceTable(underlay, id, drops.length > 0 ? chain : undefined);
}

async function replaceTable(namespace: string | undefined, id: string, chain: string | undefined): Promise<void> {
  const table = `table ip hearth-${id}`;
  // Declaring a table first lets it be deleted whether or not it was there.
  await runIn(namespace, ["nft", "-f", "-"], `${table}\ndelete ${table}\n${chain ? `${table} {\n${chain}\n}\n` : ""}`);
}
