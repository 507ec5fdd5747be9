// A run's dnsmasq: DHCP and names for a guest on a Network, and the resolver of an allow-list. native/launch/dnsmasq.go runs it.

import { constants } from "node:fs";
import { chmod, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type AllowedDomain, allowedDomains } from "../api/allowed-names.ts";
import type { EgressPolicy } from "../api/live-settings.ts";
import { waitBriefly } from "../supervisor/unit-wait.ts";
import { unlessMissing } from "../system/errors.ts";
import { readText, removeTree, writeAtomic } from "../system/files.ts";
import { DOMAIN, NAMES } from "./attachment.ts";
import { GUEST_TAP, INNER_BRIDGE, type Layout } from "./layout.ts";

const CONFIG_FILE = "dnsmasq.conf";
const RELOAD_FIFO = "dnsmasq.reload";
const LOG_FILE = "dnsmasq.log";
const EARLIER_LOG_FILE = `${LOG_FILE}.1`;
/** A guest that has been paused or moved has a new filter, which knows no address until the guest asks again. */
const LONGEST_TTL_SECONDS = 1;

/** Undefined if the guest needs no dnsmasq. */
export function resolverConfig(layout: Layout, mac: string, policy: EgressPolicy): string | undefined {
  const { kind, guest, ip, outer } = layout;
  const domains = allowedDomains(policy);
  if (kind === "bridged" || (kind === "private" && domains.length === 0)) return undefined;
  const onNetwork = [
    `interface=${INNER_BRIDGE}`,
    `hostsdir=${NAMES}`,
    `local=/${DOMAIN}/`,
    "leasefile-ro",
    "quiet-dhcp",
    "dhcp-authoritative",
    "no-ping",
    "dhcp-ignore-names",
    `dhcp-range=${ip},static`,
    `dhcp-host=${mac},${ip},infinite`,
    `dhcp-option-force=26,${guest.mtu}`,
  ];
  const closed = [
    "local=/#/",
    "log-queries",
    // Only an answer from upstream fills a set.
    "cache-size=0",
    `max-ttl=${LONGEST_TTL_SECONDS}`,
    ...domains.flatMap((domain) => domainLines(domain, outer.dns)),
  ];
  return [
    "no-resolv",
    "no-hosts",
    ...(kind === "managed" ? onNetwork : [`interface=${GUEST_TAP}`]),
    ...(policy.egress === "none" ? closed : ["domain-needed", `server=${outer.dns}`]),
    "",
  ].join("\n");
}

function domainLines({ domain, resolvesItself, resolvesBelow, set }: AllowedDomain, upstream: string): string[] {
  const route = (pattern: string, resolves: boolean): string =>
    resolves ? `server=/${pattern}/${upstream}` : `local=/${pattern}/`;
  return [route(domain, resolvesItself), route(`*.${domain}`, resolvesBelow), `nftset=/${domain}/4#ip#hearth#${set}`];
}

export async function writeResolverConfig(runFolder: string, config: string | undefined): Promise<void> {
  const path = join(runFolder, CONFIG_FILE);
  await (config === undefined ? removeTree(path) : writeAtomic(path, config, 0o644));
  if (config !== undefined) await chmod(path, 0o644);
}

/** Resolves once a new dnsmasq serves with this configuration. */
export async function restartResolver(runFolder: string, config: string | undefined): Promise<void> {
  const log = join(runFolder, LOG_FILE);
  await writeResolverConfig(runFolder, config);
  await unlessMissing(rename(log, join(runFolder, EARLIER_LOG_FILE)));
  await writeFile(join(runFolder, RELOAD_FIFO), "\n", { flag: constants.O_WRONLY | constants.O_NONBLOCK });
  if (config === undefined) return;
  const hasStarted = async (): Promise<boolean> => (await readText(log))?.includes("started, version") === true;
  await waitBriefly(hasStarted, `the guest's resolver did not start; ${log} may say why`);
}

/** The names that it has lately refused to resolve, the latest first. */
export async function refusedNames(runFolder: string): Promise<string[]> {
  const logs = await Promise.all([EARLIER_LOG_FILE, LOG_FILE].map((file) => readText(join(runFolder, file))));
  const refusals = logs.join("\n").matchAll(/^dnsmasq: config ([\w.-]{1,253}) is NXDOMAIN$/gm);
  return [...new Set([...refusals].flatMap(([, name]) => name ?? []).reverse())];
}
