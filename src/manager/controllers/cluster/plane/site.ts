// Where a Cluster lives: its host, port, Network and ranges. Only the host and port ever change.

import { DEFAULT_MTU, overlaps, parseRange } from "../../../../api/addresses.ts";
import type { Blocker } from "../../../../api/blocker.ts";
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import { shortID } from "../../../../api/names.ts";
import type { Reason } from "../../../../api/reasons.ts";
import { KUBERNETES_MINORS, ownNetworkName, SERVICES } from "../../../../api/tenancy.ts";
import type { Cluster, Place, Site } from "../../../../api/v1alpha1/cluster.ts";
import type { Egress } from "../../../../api/v1alpha1/guest.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { BalancedPort } from "../../../../api/v1alpha1/host-process.ts";
import type { Network } from "../../../../api/v1alpha1/network.ts";
import { isBlocker } from "../../../blocker.ts";
import { whyUnavailable } from "../../host/availability.ts";
import type { Ceiling } from "../../network/ceiling.ts";
import { withinCeiling } from "../../network/ceiling.ts";
import { admits, notAdmitted } from "../../network/usable.ts";

/** Below the ports that Linux hands out by itself. */
const PORTS = { first: 30_000, count: 2768 };
const NETWORKS = Array.from({ length: 4096 }, (_, index) => `10.${160 + (index >> 8)}.${index & 255}.0/24`);
const POD_RANGES = Array.from({ length: 32 }, (_, index) => `10.${192 + index * 2}.0.0/15`);

export type HostPort = Pick<Place, "hostName" | "port">;

export interface Surroundings {
  hosts: Host[];
  networks: Network[];
  /** Those of all other Clusters. */
  sites: Site[];
  /** The ports that those and their load balancers have, or are moving to, or relay from. */
  ports: HostPort[];
  vault: Site["vault"];
  ceiling: Ceiling;
}

export function chooseSite(cluster: Cluster, around: Surroundings): Site | Blocker {
  const { spec, metadata } = cluster;
  if (!KUBERNETES_MINORS.includes(spec.version))
    return {
      reason: "Unsupported",
      message: `this hearth has Kubernetes ${KUBERNETES_MINORS.join(" and ")}, not ${spec.version}; change spec.version`,
    };
  const host = chooseHost(cluster, around);
  if (isBlocker(host)) return host;
  const network = spec.network ? namedNetwork(cluster, spec.network, around) : ownNetwork(cluster, around);
  if (isBlocker(network)) return network;
  const { cut } = withinCeiling({ egress: network.egress ?? "internet" }, around.ceiling);
  if (cut) return { reason: "AboveCeiling", message: `${cut}; create the Cluster again with a lower spec.egress` };
  const taken = [
    network.cidr,
    host.status?.address ?? "",
    ...around.sites.filter((site) => site.network === network.network).map(({ pods }) => pods),
  ];
  const pods = firstFree(POD_RANGES, taken);
  if (!pods)
    return { reason: "NoAddress", message: `Network "${network.network}" has no room for another cluster's pods` };
  const hostName = host.metadata.name;
  const port = freePort(hostName, Number.parseInt(shortID(metadata.uid, 6), 16), around.ports);
  const { egress, ...rest } = network;
  return {
    hostName,
    address: host.status?.address ?? "",
    port,
    ...rest,
    pods,
    dns: spec.dns ?? true,
    vault: around.vault,
  };
}

/** Where a control plane can move. It keeps its port if that is free there. Its load balancers must keep theirs. */
export function choosePlace(
  cluster: Cluster,
  site: Site,
  around: Surroundings,
  balanced: BalancedPort[],
): Place | Blocker {
  const others = around.hosts.filter(({ metadata }) => metadata.name !== site.hostName);
  if (others.length === 0) return { reason: "NoHost", message: "there is no other host" };
  const clash = ({ metadata: { name } }: Host): string | undefined => {
    const taken = balanced.find(({ host: port }) => isTaken(around.ports, name, port));
    return (
      taken && `on host "${name}", another Cluster has port ${taken.host}; give its load balancer another nodePort`
    );
  };
  const host = chooseHost(cluster, { ...around, hosts: others }, site.network, clash);
  if (isBlocker(host)) return host;
  const hostName = host.metadata.name;
  const former = cluster.status?.formerPlaces?.find((place) => place.hostName === hostName);
  const port = freePort(hostName, (former ?? site).port - PORTS.first, around.ports);
  return { hostName, address: host.status?.address ?? "", port };
}

export function placesOf({ status }: Cluster): Place[] {
  return [status?.site, status?.move?.from, status?.move?.to, ...(status?.formerPlaces ?? [])].filter(
    (place) => place !== undefined,
  );
}

/** For when another program turns out to have the port. */
export function nextPort({ hostName, port }: Site, taken: HostPort[]): number {
  return freePort(hostName, port - PORTS.first + 1, taken);
}

function freePort(host: string, from: number, taken: HostPort[]): number {
  const ports = Array.from({ length: PORTS.count }, (_, index) => PORTS.first + ((from + index) % PORTS.count));
  return ports.find((port) => !isTaken(taken, host, port)) ?? PORTS.first;
}

function isTaken(taken: HostPort[], hostName: string, port: number): boolean {
  return taken.some((each) => each.hostName === hostName && each.port === port);
}

function firstFree(ranges: string[], taken: string[]): string | undefined {
  const others = taken.map(parseRange);
  return ranges.find((range) => !others.some((other) => overlaps(parseRange(range), other)));
}

function chooseHost(
  { spec }: Cluster,
  { hosts, sites }: Surroundings,
  network = spec.network ?? "",
  alsoObjects?: (host: Host) => string | undefined,
): Host | Blocker {
  const only = spec.controlPlane.hostName;
  const considered = hosts.filter(({ metadata }) => !only || metadata.name === only);
  const objection = (host: Host): string | undefined => {
    const lack = host.status?.bridged
      ? host.status.unusableNetworks?.[network]
      : conditionOf(host.status, "Networks")?.message;
    return (
      whyUnavailable(host) ??
      alsoObjects?.(host) ??
      (host.status?.bridged && !lack
        ? undefined
        : `host "${host.metadata.name}" can't carry a cluster's Network: ${lack}`)
    );
  };
  const load = ({ metadata }: Host): number => sites.filter(({ hostName }) => hostName === metadata.name).length;
  const [best] = considered
    .filter((host) => !objection(host))
    .sort((a, b) => load(a) - load(b) || (a.metadata.name < b.metadata.name ? -1 : 1));
  const absent = only ? `there is no host "${only}"` : "there are no hosts";
  return best ?? { reason: "NoHost", message: considered.slice(0, 3).map(objection).join("; ") || absent };
}

type Chosen = Pick<Site, "network" | "cidr" | "mtu"> & { egress?: Egress };

function ownNetwork(cluster: Cluster, { hosts, networks, sites }: Surroundings): Chosen | Blocker {
  const taken = [
    ...networks.map(({ spec }) => spec.cidr),
    ...sites.map(({ cidr }) => cidr),
    ...hosts.map(({ status }) => status?.address),
  ];
  const cidr = firstFree(
    NETWORKS,
    taken.filter((range) => range !== undefined),
  );
  if (!cidr) return { reason: "NoAddress", message: "no /24 of 10.160.0.0/12 is free; set spec.network" };
  return { network: ownNetworkName(cluster), cidr, mtu: DEFAULT_MTU, egress: cluster.spec.egress };
}

function namedNetwork(cluster: Cluster, name: string, { networks }: Surroundings): Chosen | Blocker {
  const network = networks.find(({ metadata }) => metadata.name === name);
  const refuse = (reason: Reason, why: string): Blocker => ({ reason, message: `Network "${name}" ${why}` });
  if (!network || isDeleting(network)) return refuse("NetworkNotFound", "does not exist");
  if (!admits(network, cluster)) return notAdmitted(name, cluster);
  const { cidr, mtu = DEFAULT_MTU, egress } = network.spec;
  if (!cidr) return refuse("Unsupported", "is an existing bridge; a Cluster needs one with a cidr");
  if (overlaps(parseRange(cidr), parseRange(SERVICES.range)))
    return refuse("Unsupported", `overlaps ${SERVICES.range}, the range of Services`);
  return { network: name, cidr, mtu, egress };
}
