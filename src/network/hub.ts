// A tenant control plane's network namespace. It is on the cluster's Network as a guest is, with a way out of
// its own, and routes between that Network and the tunnel that other installations' workers come in by.
import { join } from "node:path";
import { addressAt, parseRange } from "../api/addresses.ts";
import { podHalf, TUNNEL_LINK } from "../api/tenancy.ts";
import type { Sandbox } from "../api/v1alpha1/host-process.ts";
import type { Home, HomeConfig } from "../system/home.ts";
import { plugWords } from "./attachment.ts";
import { switchNamespace } from "./fabric.ts";
import { egressRules, REFUSE_CHAIN } from "./filter.ts";
import { hostAddresses } from "./gateway.ts";
import { LAN_LINK, OUTER_ON_NETWORK as OUTER, OUTER_TAP } from "./layout.ts";
import { batch, linksIn, runIn, SWITCH } from "./links.ts";
import { disableIPv6, ensureNamespace, removeNamespace } from "./namespaces.ts";

/** This routing table sends replies to outside callers through the outer tap, whatever range their address is in. */
const OUTER_TABLE = 100;

/**
 * The hub proxies ARP between the Network and the tunnel. A medium of -1 keeps it from answering for all that lies
 * outside.
 */
const SETTINGS = {
  ip_forward: 1,
  [`conf/${LAN_LINK}/arp_notify`]: 1,
  [`conf/${OUTER_TAP}/medium_id`]: -1,
  ...Object.fromEntries(
    [LAN_LINK, TUNNEL_LINK].flatMap((link, index) => [
      [`conf/${link}/medium_id`, index + 1],
      [`conf/${link}/proxy_arp`, 1],
      [`neigh/${link}/proxy_delay`, 0],
    ]),
  ),
};

export function hubNamespace(home: Home, id: string): string {
  return join(home.sandboxes, id);
}

/** Safe to repeat, also while its processes run. `id` is its Disk's. */
export async function wireHub(
  home: Home,
  config: HomeConfig,
  id: string,
  network: Sandbox["network"],
  user: number,
): Promise<void> {
  const namespace = hubNamespace(home, id);
  const { address, mtu, pods } = network;
  const links = (await ensureNamespace(namespace)) ? [] : await linksIn(namespace);
  const mac = `02:68:${id.slice(0, 8).replace(/..(?=.)/g, "$&:")}`;
  const remote = podHalf(pods, { remote: true });
  // The filter comes first, so that nothing ever passes without it.
  await Promise.all([runIn(namespace, ["nft", "-f", "-"], hubRules(network)), disableIPv6(namespace)]);
  if (!links.includes(LAN_LINK)) {
    const plug = plugWords({ port: `hs${id}`, bridge: SWITCH, mtu, mac });
    await runIn(switchNamespace(home, config, network.uid), ["ip", ...plug, namespace]);
  }
  await batch(namespace, [
    ...(links.includes(OUTER_TAP) ? [] : [`tuntap add ${OUTER_TAP} mode tap`]),
    ...(links.includes(TUNNEL_LINK) ? [] : [`tuntap add ${TUNNEL_LINK} mode tap user ${user}`]),
    "link set lo up",
    `link set ${LAN_LINK} address ${mac} up`,
    `link set ${TUNNEL_LINK} mtu ${mtu} up`,
    `link set ${OUTER_TAP} up`,
    `address replace ${address} dev ${LAN_LINK}`,
    `address replace ${addressAt(parseRange(remote), 1)}/16 dev ${TUNNEL_LINK}`,
    `address replace ${OUTER.address}/24 dev ${OUTER_TAP}`,
    `route replace ${podHalf(pods, { remote: false })} dev ${LAN_LINK}`,
    `route replace default via ${OUTER.gateway}`,
    `route replace default via ${OUTER.gateway} table ${OUTER_TABLE}`,
    `rule flush table ${OUTER_TABLE}`,
    `rule add from ${OUTER.address} table ${OUTER_TABLE}`,
  ]);
  const script = Object.entries(SETTINGS).map(([name, value]) => `echo ${value} >/proc/sys/net/ipv4/${name}`);
  await runIn(namespace, ["sh", "-ec", script.join("\n")]);
  // Setting the MAC announces it, so that the switches learn at once where a control plane has moved.
  if (!links.includes(LAN_LINK)) await batch(namespace, [`link set ${LAN_LINK} address ${mac}`]);
}

export function removeHub(home: Home, id: string): Promise<void> {
  return removeNamespace(hubNamespace(home, id), LAN_LINK);
}

/** A tenant names the addresses that its API server calls, so those are held to what a guest may reach. */
function hubRules({ egress, pods }: Sandbox["network"]): string {
  return `flush ruleset
table ip hearth {
  ${REFUSE_CHAIN}
  chain calling {
    type filter hook output priority filter
    oifname != ${OUTER_TAP} accept
    ct state established,related accept
    ${egressRules(OUTER, { egress }, hostAddresses())}
  }
  chain passing {
    type filter hook forward priority filter; policy drop
    iifname ${TUNNEL_LINK} oifname ${LAN_LINK} ip saddr ${podHalf(pods, { remote: true })} accept
    iifname ${LAN_LINK} oifname ${TUNNEL_LINK} accept
  }
}
`;
}
