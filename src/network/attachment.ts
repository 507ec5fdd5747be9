// What a run's namespace gains when its guest is on a Network. All of it ends with the run.
import { chmod, mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { NetworkMember } from "../api/v1alpha1/network.ts";
import { requireProgram, run } from "../system/run.ts";
import { GUEST_TAP, LAN_LINK, type Layout } from "./layout.ts";

/** In a run's folder: where its dnsmasq reads the names of its Network's VMs. */
export const NAMES = "names";
export const DOMAIN = "hearth.internal";
const RARP = "0x8035";

/** Where a run's link to its Network ends. */
export interface Socket {
  /** The file of the namespace that the bridge is in. By default the host's. */
  namespace?: string;
  bridge: string;
  mtu: number;
}

export interface Attachment extends Socket {
  /** The name of the link's end on that bridge. */
  port: string;
  mac: string;
  /** The guest is still running on another host. */
  incoming: boolean;
}

/** Words for `ip`, run where the bridge is, and lacking only the run's pid at the end. */
export function plugWords({ port, bridge, mtu, mac }: Omit<Attachment, "incoming">): string[] {
  // A bridge takes the lowest address among its ports for its own, so this port gets a high one.
  const address = mac.replace(/^../, "fe");
  return `link add ${port} address ${address} mtu ${mtu} master ${bridge} up type veth peer name ${LAN_LINK} netns`.split(
    " ",
  );
}

/** A RARP broadcast, in hex. Bridges that last saw the guest on another host would go on sending its frames there. */
export function announcement({ mac }: Attachment): string {
  const own = mac.replaceAll(":", "");
  const noAddress = "00000000";
  return ["ffffffffffff", own, "8035", "0001080006040003", own, noAddress, own, noAddress].join("").padEnd(120, "0");
}

/**
 * Lets the guest send only from its own addresses, and hides its gateway from the rest of the Network. QEMU announces
 * a migrated guest by RARP.
 */
export function bridgeRules({ kind, guest, ip, subnet }: Layout, mac: string): string {
  const managed = kind === "managed";
  const own = subnet ? `${ip}, ${subnet}` : ip;
  const fromGuest = managed
    ? [
        "ether type vlan drop",
        `arp saddr ether ${mac} arp saddr ip { ${own}, 0.0.0.0 } accept`,
        `ip saddr { ${own} } accept`,
        "ip saddr 0.0.0.0 udp dport 67 accept",
        `ether type ${RARP} accept`,
        "drop",
      ]
    : [`arp saddr ip != { ${ip}, 0.0.0.0 } update @claimed { arp saddr ip }`];
  const across = managed ? ["udp dport { 67, 68 } drop"] : [`arp saddr ip ${ip} drop`, `ip saddr ${ip} drop`];
  return `table bridge hearth {
  set claimed { type ipv4_addr; flags dynamic, timeout; timeout 1d; size 256; }
  chain entering {
    type filter hook prerouting priority filter
    iifname != ${GUEST_TAP} accept
    ether saddr != ${mac} drop
    ${fromGuest.join("\n    ")}
  }
  chain across {
    type filter hook forward priority filter
    arp daddr ip ${guest.gateway} drop
    ${across.join("\n    ")}
  }
  chain to_gateway {
    type filter hook input priority filter
    iifname ${LAN_LINK} drop
  }
  chain from_gateway {
    type filter hook output priority filter
    oifname ${LAN_LINK} drop
  }
}
`;
}

/** A hosts file for a guest of `namespace`. Its neighbours there also have their bare names. */
export function namesFor(members: NetworkMember[], namespace: string): string {
  const line = ({ ip, name, namespace: theirs }: NetworkMember): string =>
    `${ip} ${name}.${theirs}.${DOMAIN}${theirs === namespace && !name.includes(".") ? ` ${name}` : ""}\n`;
  return members
    .filter(({ ip, cluster }) => ip && !cluster)
    .map(line)
    .join("");
}

/** dnsmasq notices the rename, and ignores names that start with a dot. */
export async function writeNames(runFolder: string, text: string): Promise<void> {
  const folder = join(runFolder, NAMES);
  await writeFile(join(folder, ".new"), text);
  await chmod(join(folder, ".new"), 0o644);
  await rename(join(folder, ".new"), join(folder, "hosts"));
}

export async function makeNamesFolder(runFolder: string): Promise<void> {
  await mkdir(join(runFolder, NAMES));
  await chmod(join(runFolder, NAMES), 0o755);
}

/** The address that a guest on an existing bridge last claimed by ARP. Its VMM must be running. */
export async function claimedAddress(pidFile: string): Promise<string | undefined> {
  const list = [requireProgram("nft"), "--json", "list", "set", "bridge", "hearth", "claimed"];
  const { nftables } = JSON.parse(await run("nsenter", ["--net", `--target=${await readFile(pidFile)}`, ...list]));
  const claims: { elem: { val: string; expires: number } }[] = nftables.at(-1).set.elem ?? [];
  return claims.sort((a, b) => b.elem.expires - a.elem.expires)[0]?.elem.val;
}
