// A Network's one nftables table in the host's own namespace.
import { VXLAN_PORT } from "../../api/addresses.ts";
import type { Network } from "../../api/network.ts";
import { linkOf } from "./host-link.ts";
import { GUESTS_GID } from "./layout.ts";
import { runIn } from "./links.ts";

/** Where VXLAN's identifier and the inner frame's source are, in bits from the start of the UDP header. */
const [VNI, INNER_SOURCE] = ["@th,96,24", "@th,176,48"];

/** Replaces the table, or without a Network removes it. */
export async function setHostRules(id: string, network?: Network): Promise<void> {
  const table = `table ip hearth-${id}`;
  const { vni, barred = [] } = network?.status ?? {};
  const drops = barred.map(
    ({ address, mac }) =>
      `ip saddr ${address} udp dport ${VXLAN_PORT} ${VNI} ${vni} ${INNER_SOURCE} 0x${mac.replaceAll(":", "")} drop`,
  );
  // Guests' connections leave through slirp4netns as the host's own, and must not enter a Network that way.
  const rules = `${table} {
  chain leaving {
    type filter hook output priority filter
    oifname ${linkOf(id)} meta skgid ${GUESTS_GID} reject
  }
  chain arriving {
    type filter hook input priority filter
    ${drops.join("\n    ")}
  }
}
`;
  // Declaring a table first lets it be deleted whether or not it was there.
  await runIn(undefined, ["nft", "-f", "-"], `${table}\ndelete ${table}\n${network ? rules : ""}`);
}
