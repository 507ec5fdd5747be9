import type { BalancedPort, HostProcess } from "./v1alpha1/host-process.ts";

/** The ports of its host that a load balancer or a relay listens on. Other processes have none. */
export function balancedPortsOf({ spec }: HostProcess): BalancedPort[] {
  return spec.relay ?? spec.sandbox?.balance ?? [];
}
