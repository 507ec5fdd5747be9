// Gives each LoadBalancer Service a balancer: a process beside the control plane that listens at the host's address.
import { isDeepStrictEqual } from "node:util";
import { overlaps, parseRange } from "../../../../api/addresses.ts";
import { isDeleting, isReady } from "../../../../api/meta.ts";
import { childName, shortID } from "../../../../api/names.ts";
import type { Cluster, Site } from "../../../../api/v1alpha1/cluster.ts";
import {
  type BalancedPort,
  type HostProcess,
  type HostProcessInput,
  MOST_BALANCED_PORTS,
  MOST_TARGETS,
  type Sandbox,
} from "../../../../api/v1alpha1/host-process.ts";
import { warning } from "../../../../kube/runtime/events.ts";
import { isFailing, keep, type ProcessChange } from "../plane/keep.ts";
import type { EndpointSlice, Ingress, Service, ServicePort } from "../tenant/kinds.ts";
import type { TenantDecision } from "../tenant/loop.ts";

/** Each costs the host a process and some ports. */
const MOST_BALANCERS = 32;
const NODE_PORTS = { first: 30_000, last: 32_767 };

export interface ObservedBalancers {
  cluster: Cluster;
  site: Site;
  /** The sandbox of its control plane. */
  sandbox: Sandbox;
  services: Service[];
  slices: EndpointSlice[];
  balancers: HostProcess[];
  /** The ports that control planes, and other Clusters' balancers, have on the host. */
  takenPorts: number[];
}

export type BalancerAction = ProcessChange | { do: "setIngress"; service: Service; ingress: Ingress[] };

/** A load balancer of the tenant's own may have given it an address. */
function isBalanced({ spec, status }: Service, observed: ObservedBalancers): boolean {
  const isTheirs = status?.loadBalancer?.ingress?.some(({ ip }) => !isOwnAddress(ip, observed));
  return spec.type === "LoadBalancer" && !spec.loadBalancerClass && !isTheirs;
}

function isOwnAddress(address: string | undefined, { cluster, site }: ObservedBalancers): boolean {
  return [site, ...(cluster.status?.formerPlaces ?? [])].some((place) => place.address === address);
}

export function decideBalancers(observed: ObservedBalancers): TenantDecision<BalancerAction> {
  const { cluster, site, balancers } = observed;
  const decision: TenantDecision<BalancerAction> = { actions: [], notices: [] };
  const nameOf = ({ metadata }: Service): string => childName(cluster, `lb-${shortID(metadata.uid, 8)}`);
  const balancerOf = (service: Service): HostProcess | undefined =>
    balancers.find(({ metadata }) => metadata.name === nameOf(service));
  const services = observed.services
    .filter((service) => isBalanced(service, observed) && !isDeleting(service))
    .sort((a, b) => Number(!balancerOf(a)) - Number(!balancerOf(b)));

  const wanted: string[] = [];
  for (const service of services) {
    const balancer = balancerOf(service);
    const refusal =
      wanted.length < MOST_BALANCERS ? whyRefused(service, balancer, observed) : `a Cluster can have ${MOST_BALANCERS}`;
    if (!refusal) {
      wanted.push(nameOf(service));
      decision.actions.push(...changesFor(nameOf(service), balancerSpec(service, observed), balancer));
    }
    const problem = refusal ?? whyFailing(balancer);
    if (problem) decision.notices.push({ about: service, ...warning("NoLoadBalancer", problem) });
    const shown = service.status?.loadBalancer?.ingress ?? [];
    const ingress = problem ? [] : isReady(balancer) ? [ingressOf(service, site)] : shown;
    if (!isDeepStrictEqual(ingress, shown)) decision.actions.push({ do: "setIngress", service, ingress });
  }
  for (const balancer of balancers.filter(({ metadata }) => !wanted.includes(metadata.name)))
    decision.actions.push(...keep(balancer.metadata.name, undefined, balancer));
  return decision;
}

/** What a balancer can't honour is refused, so that a Service is never more open than it asks to be. */
function whyRefused(
  { spec }: Service,
  balancer: HostProcess | undefined,
  observed: ObservedBalancers,
): string | undefined {
  const { site, takenPorts } = observed;
  const { ports = [], loadBalancerIP = site.address } = spec;
  if (spec.restrictsSources) return "source ranges are not supported; use a firewall on the host";
  if (spec.sessionAffinity === "ClientIP") return "sessionAffinity is not supported";
  if (!isOwnAddress(loadBalancerIP, observed)) return `loadBalancerIP can only be ${site.address}`;
  if (ports.length > MOST_BALANCED_PORTS) return `a load balancer can have ${MOST_BALANCED_PORTS} ports`;
  for (const { port, protocol, nodePort = 0 } of ports) {
    if (protocol === "SCTP") return "SCTP is not supported";
    if (nodePort < NODE_PORTS.first || nodePort > NODE_PORTS.last)
      return `port ${port} needs a nodePort, which is also its port on the host`;
    // Of two balancers that were given one port, the first to listen keeps it.
    const isItsOwn = balancer?.spec.sandbox?.balance?.some(({ host }) => host === nodePort);
    if (!isItsOwn && takenPorts.includes(nodePort))
      return `port ${nodePort} of the host is taken; give it another nodePort`;
  }
  return undefined;
}

function whyFailing(balancer: HostProcess | undefined): string | undefined {
  return isFailing(balancer) ? `its balancer fails: ${balancer?.status?.message}` : undefined;
}

/** A change of targets leaves the restart key alone, so open connections go on. */
function balancerSpec(service: Service, observed: ObservedBalancers): HostProcessInput {
  const { disk, network } = observed.sandbox;
  const balance = (service.spec.ports ?? []).map((port) => ({
    address: observed.site.address,
    host: port.nodePort ?? 0,
    protocol: port.protocol === "UDP" ? ("UDP" as const) : ("TCP" as const),
    targets: targetsOf(service, port, observed),
  }));
  return {
    description: "a tenant cluster's load balancer",
    sandbox: { disk, network, balance },
    restartPolicy: "Always",
    restartKey: shortID(JSON.stringify([network, balance.map(({ host, protocol }) => [host, protocol])])),
    stop: { graceSeconds: 1 },
    limits: { memoryMax: "256Mi" },
  };
}

/** A tenant may write any address into a slice. Only those of its own pods and Network are used. */
function targetsOf(
  { metadata }: Service,
  { name = "" }: ServicePort,
  { site, slices }: ObservedBalancers,
): BalancedPort["targets"] {
  const isOwn = (address: string): boolean =>
    [site.pods, site.cidr].some((range) => overlaps(parseRange(range), parseRange(address)));
  return slices
    .filter((slice) => slice.metadata.namespace === metadata.namespace && slice.service === metadata.name)
    .flatMap(({ ports, readyAddresses }) => {
      const port = ports?.find((each) => (each.name ?? "") === name)?.port;
      return port ? readyAddresses.filter(isOwn).map((address) => ({ address, port })) : [];
    })
    .sort((a, b) => a.address.localeCompare(b.address))
    .slice(0, MOST_TARGETS);
}

function changesFor(name: string, spec: HostProcessInput, balancer: HostProcess | undefined): ProcessChange[] {
  const changes = keep(name, spec, balancer);
  const hasOldTargets = balancer && !isDeepStrictEqual(balancer.spec.sandbox?.balance, spec.sandbox?.balance);
  return changes.length === 0 && hasOldTargets && !isDeleting(balancer)
    ? [{ do: "updateProcess", process: balancer, spec }]
    : changes;
}

/** The mode keeps kube-proxy from taking over the host's address for pods. */
function ingressOf({ spec }: Service, site: Site): Ingress {
  const ports = (spec.ports ?? []).map(({ nodePort = 0, protocol }) => ({ port: nodePort, protocol }));
  return { ip: site.address, ipMode: "Proxy", ports };
}
