// A Network on one host: a bridge in a namespace of its own, where no other program's rules apply.
// Its VXLAN link sends and receives in the host's namespace.

import { join } from "node:path";
import { DEFAULT_MTU, VXLAN_PORT } from "../../api/addresses.ts";
import type { MicroVMSpec } from "../../api/microvm.ts";
import { shortID } from "../../api/names.ts";
import type { Network } from "../../api/network.ts";
import { messageOf } from "../../system/errors.ts";
import { listFolder } from "../../system/files.ts";
import type { Home, HomeConfig } from "../../system/home.ts";
import { run } from "../../system/run.ts";
import { type Socket, writeNames } from "./attachment.ts";
import { forwardingHazard, requireBridge } from "./existing-bridge.ts";
import { removeHostLink, wireHostLink } from "./host-link.ts";
import { setHostRules } from "./host-rules.ts";
import { batch, linksIn, runIn, SWITCH } from "./links.ts";
import { disableIPv6, ensureNamespace, removeNamespace } from "./namespaces.ts";

const TUNNEL = "vx0";
const VXLAN_BYTES = 50;
const FLOOD = "00:00:00:00:00:00";

/** The Networks that this host carries. Each call is safe to repeat. */
export interface Fabric {
  idOf(uid: string): string;
  /** Rejects if guests can't use it here. Resolves to what else an administrator should know. */
  wire(network: Network): Promise<string | undefined>;
  list(): Promise<string[]>;
  remove(id: string): Promise<void>;
  setNames(run: string, hostsFile: string): Promise<void>;
}

function idOf(config: HomeConfig, uid: string): string {
  return shortID(`${config.id}/${uid}`);
}

export function switchNamespace(home: Home, config: HomeConfig, uid: string): string {
  return join(home.networks, idOf(config, uid));
}

export async function socketFor(
  home: Home,
  config: HomeConfig,
  network: NonNullable<MicroVMSpec["network"]>,
): Promise<Socket> {
  const { bridge = "", lease, uid } = network;
  if (!lease) return { bridge, mtu: await requireBridge(bridge) };
  return { namespace: switchNamespace(home, config, uid), bridge: SWITCH, mtu: lease.mtu };
}

export function createFabric(home: Home, config: HomeConfig): Fabric {
  return {
    idOf: (uid) => idOf(config, uid),
    list: () => listFolder(home.networks),
    setNames: (id, hostsFile) => writeNames(join(home.runs, id), hostsFile),

    async wire(network) {
      const { bridge, mtu = DEFAULT_MTU } = network.spec;
      if (bridge) return requireBridge(bridge).then(() => forwardingHazard(bridge));
      const id = idOf(config, network.metadata.uid);
      const namespace = join(home.networks, id);
      await ensureNamespace(namespace);
      const links = await linksIn(namespace);
      if (!links.includes(SWITCH)) {
        await disableIPv6(namespace);
        await batch(namespace, [`link add ${SWITCH} mtu ${mtu} up type bridge mcast_snooping 0`]);
      }
      const { hosts = [], vni } = network.status ?? {};
      const peers = hosts.filter(({ name }) => name !== config.hostName).map(({ address }) => address);
      if (peers.length > 0 && !links.includes(TUNNEL)) {
        const options = ["type", "vxlan", "id", `${vni}`, "dstport", `${VXLAN_PORT}`];
        await run("ip", ["link", "add", TUNNEL, "netns", namespace, "mtu", `${mtu}`, ...options]);
      }
      // One host's bad address must not keep guests from starting on the others.
      const unpeered =
        peers.length > 0 || links.includes(TUNNEL)
          ? await setPeers(namespace, peers).then(() => undefined, messageOf)
          : undefined;
      await setHostRules(id, network);
      const own = hosts.find(({ name }) => name === config.hostName);
      return (
        (await wireHostLink(id, namespace, network, own?.ip)) ??
        unpeered ??
        (peers.length > 0 ? await tooLarge(mtu, own?.address) : undefined)
      );
    },

    async remove(id) {
      const namespace = join(home.networks, id);
      await removeHostLink(id);
      await setHostRules(id);
      await removeNamespace(namespace, TUNNEL);
    },
  };
}

async function tooLarge(mtu: number, address: string | undefined): Promise<string | undefined> {
  const links: { ifname: string; mtu: number; addr_info: { local: string }[] }[] = JSON.parse(
    await run("ip", ["-json", "-4", "address"]),
  );
  const link = links.find(({ addr_info }) => addr_info.some(({ local }) => local === address));
  if (!link || mtu <= link.mtu - VXLAN_BYTES) return undefined;
  return `its mtu is ${mtu}, and ${link.ifname} has room for ${link.mtu - VXLAN_BYTES}, so larger packets between hosts are lost`;
}

/** Broadcasts and frames for unknown addresses go to every peer. The link learns the rest. */
async function setPeers(namespace: string, peers: string[]): Promise<void> {
  await batch(namespace, [`link set ${TUNNEL} master ${SWITCH} up`]);
  const entries: { mac: string; dst?: string }[] = JSON.parse(
    await runIn(namespace, ["bridge", "-json", "fdb", "show", "dev", TUNNEL]),
  );
  const known = entries.flatMap(({ mac, dst }) => (mac === FLOOD && dst ? [dst] : []));
  const change = (verb: string) => (peer: string) => `fdb ${verb} ${FLOOD} dev ${TUNNEL} dst ${peer}\n`;
  const lines = [
    ...peers.filter((peer) => !known.includes(peer)).map(change("append")),
    ...known.filter((peer) => !peers.includes(peer)).map(change("delete")),
  ];
  if (lines.length > 0) await runIn(namespace, ["bridge", "-force", "-batch", "-"], lines.join(""));
}
