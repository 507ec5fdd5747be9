// The host's own link to a Network. The host can reach the guests there, and they can only answer.
import { DEFAULT_MTU, overlaps, parseRange } from "../api/addresses.ts";
import type { Network } from "../api/v1alpha1/network.ts";
import { run } from "../system/run.ts";
import { batch, linksIn, runIn, SWITCH } from "./links.ts";

const PORT = "host0";

export const linkOf = (id: string): string => `hn${id}`;

/** Resolves to why the host has no such link, if it has none. */
export async function wireHostLink(
  id: string,
  namespace: string,
  network: Network,
  ip: string | undefined,
): Promise<string | undefined> {
  const { cidr = "", mtu = DEFAULT_MTU } = network.spec;
  const link = linkOf(id);
  const clash = await findClash(network, link);
  if (!ip || clash) {
    await removeHostLink(id);
    return `this host can't reach its guests by their addresses, since ${clash ?? "it has no address to spare"}`;
  }
  await runIn(namespace, ["nft", "-f", "-"], switchRules(ip));
  if (!(await linksIn(undefined)).includes(link)) {
    await run("ip", ["link", "add", link, "mtu", `${mtu}`, "type", "veth", "peer", "name", PORT, "netns", namespace]);
  }
  await batch(namespace, [`link set ${PORT} mtu ${mtu} master ${SWITCH} up`]);
  const [shown]: { addr_info: { local: string }[] }[] = JSON.parse(
    await run("ip", ["-json", "-4", "address", "show", link]),
  );
  const addressing = [`address flush dev ${link}`, `address add ${ip}/${parseRange(cidr).prefix} dev ${link}`];
  await batch(undefined, [...(shown?.addr_info[0]?.local === ip ? [] : addressing), `link set ${link} up`]);
  return undefined;
}

export async function removeHostLink(id: string): Promise<void> {
  if ((await linksIn(undefined)).includes(linkOf(id))) await batch(undefined, [`link delete ${linkOf(id)}`]);
}

/** A route to the Network must not take addresses that the host reaches some other way. */
async function findClash({ spec, status }: Network, link: string): Promise<string | undefined> {
  const routes: { dst: string; dev?: string }[] = JSON.parse(await run("ip", ["-json", "-4", "route"]));
  const taken = [
    ...routes.filter(({ dst, dev }) => dst !== "default" && dev !== link).map(({ dst }) => dst),
    ...(status?.hosts ?? []).map(({ address }) => address),
  ];
  // A VPN often covers everything with two halves.
  const clash = taken.find(
    (other) => parseRange(other).prefix > 1 && overlaps(parseRange(other), parseRange(spec.cidr ?? "")),
  );
  return clash && `it already has a route to ${clash}`;
}

/** Bridges have no connection tracking on many kernels, so a set remembers the host's UDP requests. */
function switchRules(ip: string): string {
  return `table bridge hearth {
  set asked { type ipv4_addr . inet_service . inet_service; flags dynamic, timeout; timeout 3m; size 65535; }
  chain across { type filter hook forward priority filter; }
}
flush chain bridge hearth across
table bridge hearth {
  chain across {
    iifname ${PORT} ip saddr != ${ip} drop
    iifname ${PORT} ether type != { ip, arp } drop
    iifname ${PORT} ip protocol udp update @asked { ip daddr . udp dport . udp sport }
    oifname != ${PORT} accept
    arp daddr ip ${ip} accept
    ether type != ip drop
    ip daddr != ${ip} drop
    ip frag-off & 0x1fff != 0 accept
    icmp type { echo-reply, destination-unreachable, time-exceeded } accept
    tcp flags & (syn | ack) != syn accept
    ip protocol udp ip saddr . udp sport . udp dport @asked accept
    drop
  }
}
`;
}
