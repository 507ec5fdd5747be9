// A Network on one host: a bridge in a namespace of its own, where no other program's rules apply.
// Its VXLAN link sends and receives in WireGuard's namespace.

import { join } from "node:path";
import { DEFAULT_MTU, NETWORK_PORT } from "../api/addresses.ts";
import { shortID } from "../api/names.ts";
import type { MicroVMSpec } from "../api/v1alpha1/microvm.ts";
import type { Network } from "../api/v1alpha1/network.ts";
import type { Supervisor } from "../supervisor/supervisor.ts";
import { messageOf } from "../system/errors.ts";
import { listFolder } from "../system/files.ts";
import type { Home, HomeConfig } from "../system/home.ts";
import { type Socket, writeNames } from "./attachment.ts";
import { forwardingHazard, requireBridge } from "./existing-bridge.ts";
import { removeHostLink, wireHostLink } from "./host-link.ts";
import { addHostRules, barFencedCopies, removeHostRules } from "./host-rules.ts";
import { batch, linksIn, runIn, SWITCH } from "./links.ts";
import { disableIPv6, ensureNamespace, isNamespace, removeNamespace } from "./namespaces.ts";
import { createWireGuard } from "./wireguard.ts";

const TUNNEL = "overlay0";
/** The unencrypted link of release 0.1.0, which a host that was upgraded while it ran still has. */
const PLAIN_TUNNEL = "vx0";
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

export function createFabric(home: Home, config: HomeConfig, supervisor: Supervisor): Fabric {
  const wireguard = createWireGuard(home, config, supervisor);

  /** Resolves to the reason why some other host can't be reached, if there is one. */
  async function joinHosts(network: Network, namespace: string, hasTunnel: boolean): Promise<string | undefined> {
    const { hosts = [], vni } = network.status ?? {};
    const own = hosts.find(({ name }) => name === config.hostName);
    const others = hosts.filter((host) => host !== own);
    if (!own || (others.length === 0 && !hasTunnel)) return undefined;
    const peers = others.flatMap(({ address, publicKey }) => (publicKey ? [{ address, publicKey }] : []));
    if (!hasTunnel) await removePlainTunnels(home);
    await wireguard.connect(own.address, peers);
    await barFencedCopies(home.underlay, idOf(config, network.metadata.uid), network);
    if (!hasTunnel) {
      const options = ["type", "vxlan", "id", `${vni}`, "dstport", `${NETWORK_PORT}`];
      const mtu = `${network.spec.mtu ?? DEFAULT_MTU}`;
      await runIn(home.underlay, ["ip", "link", "add", TUNNEL, "netns", namespace, "mtu", mtu, ...options]);
    }
    await setPeers(
      namespace,
      peers.map(({ address }) => address),
    );
    const keyless = others.find(({ publicKey }) => !publicKey);
    return (
      keyless && `host "${keyless.name}" has no WireGuard key, so its guests can't be reached; upgrade hearth there`
    );
  }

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
      if (links.includes(PLAIN_TUNNEL)) await removePlainTunnels(home);
      // Trouble with other hosts must not keep guests from starting on this one.
      const unpeered = await joinHosts(network, namespace, links.includes(TUNNEL)).catch(messageOf);
      await addHostRules(id);
      const own = network.status?.hosts?.find(({ name }) => name === config.hostName);
      return (await wireHostLink(id, namespace, network, own?.ip)) ?? unpeered;
    },

    async remove(id) {
      await removeHostLink(id);
      await removeHostRules(id);
      if (await isNamespace(home.underlay)) await barFencedCopies(home.underlay, id, undefined);
      await removeNamespace(join(home.networks, id), TUNNEL);
      if ((await listFolder(home.networks)).length === 0) await wireguard.remove();
    },
  };
}

/** Unencrypted tunnels share one socket, on the port that WireGuard needs. */
async function removePlainTunnels(home: Home): Promise<void> {
  for (const id of await listFolder(home.networks)) {
    const namespace = join(home.networks, id);
    if ((await isNamespace(namespace)) && (await linksIn(namespace)).includes(PLAIN_TUNNEL))
      await batch(namespace, [`link delete ${PLAIN_TUNNEL}`]);
  }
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
