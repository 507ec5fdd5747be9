// A host that a control plane has left relays its old ports, so that kubeconfigs and load balancers' clients go on working.

import { isRestored } from "../../../../api/health.ts";
import { HostProcesses } from "../../../../api/kinds.ts";
import { childName, hostOf, shortID } from "../../../../api/names.ts";
import type { Place, Site } from "../../../../api/v1alpha1/cluster.ts";
import type { BalancedPort, HostProcessInput } from "../../../../api/v1alpha1/host-process.ts";
import { removal } from "../../../removal.ts";
import { keep, type ProcessChange } from "./keep.ts";
import type { ObservedPlane } from "./observe.ts";

export function decideRelays({ cluster, processes, relays, hostNamed }: ObservedPlane, site: Site): ProcessChange[] {
  const places = (cluster.status?.formerPlaces ?? []).filter(({ hostName }) => hostNamed(hostName));
  const wanted = places.flatMap((place) => {
    const relay = (subject: string, ports: BalancedPort[]): WantedRelay => ({
      hostName: place.hostName,
      name: childName(cluster, `relay-${shortID(subject, 5)}`),
      spec: relaySpec(ports),
    });
    const balancers = processes.filter(({ metadata }) => place.balancers.includes(metadata.name));
    return [
      relay("endpoint", [portTo(site, place, "TCP"), portTo(site, place, "UDP")]),
      ...balancers.map(({ metadata, spec }) =>
        relay(
          metadata.name,
          (spec.sandbox?.balance ?? []).map(({ host: port, protocol }) =>
            portTo({ ...site, port }, { ...place, port }, protocol),
          ),
        ),
      ),
    ];
  });
  const isHeld = (hostName: string): boolean => isRestored(hostNamed(hostName));
  const unwanted = relays.filter(
    (relay) => !wanted.some(({ hostName, name }) => hostName === hostOf(relay) && name === relay.metadata.name),
  );
  return [
    ...removal(HostProcesses, ...unwanted.filter((relay) => !isHeld(hostOf(relay)))),
    ...wanted
      .filter(({ hostName }) => !isHeld(hostName))
      .flatMap(({ hostName, name, spec }) => {
        const existing = relays.find((relay) => hostOf(relay) === hostName && relay.metadata.name === name);
        return keep(name, spec, existing).map((change) => ({ ...change, hostName }));
      }),
  ];
}

interface WantedRelay {
  hostName: string;
  name: string;
  spec: HostProcessInput;
}

function portTo(target: Place, { address, port }: Place, protocol: BalancedPort["protocol"]): BalancedPort {
  return { address, host: port, protocol, targets: [{ address: target.address, port: target.port }] };
}

function relaySpec(relay: BalancedPort[]): HostProcessInput {
  return {
    description: "a relay to a tenant cluster's control plane, which has moved",
    relay,
    restartPolicy: "Always",
    restartKey: shortID(JSON.stringify(relay)),
    stop: { graceSeconds: 1 },
    limits: { memoryMax: "256Mi" },
  };
}
