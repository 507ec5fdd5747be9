// What a pod asks of a node, as the scheduler counts it.
import { parseQuantity } from "../../../../system/quantity.ts";
import type { Container, PodSpec, Quantities } from "../tenant/kinds.ts";

export type Amounts = Record<string, number>;

export function amountsOf(quantities: Quantities = {}): Amounts {
  return Object.fromEntries(Object.entries(quantities).map(([name, text]) => [name, parseQuantity(`${text}`)]));
}

export function combine(a: Amounts, b: Amounts, how: (a: number, b: number) => number): Amounts {
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((name) => [name, how(a[name] ?? 0, b[name] ?? 0)]));
}

const sum = (a: Amounts, b: Amounts): Amounts => combine(a, b, (x, y) => x + y);

/** A limit stands in for a missing request, as it will once a template has become a pod. */
function requestsOf({ resources }: Container): Amounts {
  return amountsOf({ ...resources?.limits, ...resources?.requests });
}

export function demandOf(spec: PodSpec): Amounts {
  let sidecars: Amounts = {};
  let starting: Amounts = {};
  for (const container of spec.initContainers ?? []) {
    const now = sum(sidecars, requestsOf(container));
    starting = combine(starting, now, Math.max);
    if (container.restartPolicy === "Always") sidecars = now;
  }
  const running = spec.containers.map(requestsOf).reduce(sum, sidecars);
  const most = { ...combine(starting, running, Math.max), ...amountsOf(spec.resources?.requests) };
  return sum(most, amountsOf({ ...spec.overhead, pods: "1" }));
}

export function hostPortsOf({ containers }: PodSpec): string[] {
  return containers.flatMap(({ ports = [] }) =>
    ports.flatMap(({ hostPort, protocol = "TCP" }) => (hostPort ? `${hostPort}/${protocol}` : [])),
  );
}
