// A bridge that the host's administrator made.
import { readText } from "../system/files.ts";
import { run } from "../system/run.ts";

/** Resolves to its MTU. */
export async function requireBridge(name: string): Promise<number> {
  const bridges: { ifname?: string; mtu: number }[] = JSON.parse(
    await run("ip", ["-json", "link", "show", "type", "bridge"]),
  );
  const bridge = bridges.find(({ ifname }) => ifname === name);
  if (!bridge) throw new Error(`there is no bridge "${name}"`);
  return bridge.mtu;
}

/** With br_netfilter, bridged frames pass the host's forward chains, whose policy Docker and others set to drop. */
export async function forwardingHazard(bridge: string): Promise<string | undefined> {
  if ((await readText("/proc/sys/net/bridge/bridge-nf-call-iptables"))?.trim() !== "1") return undefined;
  const tables = (await run("nft", ["list", "ruleset"])).split(/^(?=table )/m);
  const dropping = tables.find(
    (table) => /^table (ip|inet) .*hook forward [^\n]*policy drop/s.test(table) && !table.includes(`"${bridge}"`),
  );
  if (!dropping) return undefined;
  const name = dropping.slice(0, dropping.indexOf(" {"));
  return `the forward policy of ${name} drops what crosses bridge "${bridge}"; add a rule there that accepts it`;
}
