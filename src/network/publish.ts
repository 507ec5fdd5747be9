import { portsClash } from "../api/published-port.ts";
import type { Port, PublishedPort } from "../api/v1alpha1/guest.ts";
import { isPortFree, pickPort } from "../system/ports.ts";

/**
 * Gives each port its place on the host. `promised` are other runs' ports, which may not be bound
 * yet. Rejects if a port that the spec names is taken. `freed` are bound now, and will be closed first.
 */
export async function publishPorts(
  ports: Port[],
  promised: PublishedPort[],
  { freed = [] }: { freed?: PublishedPort[] } = {},
): Promise<PublishedPort[]> {
  const taken = new Set([...promised, ...ports].flatMap(({ host }) => host ?? []));
  const published: PublishedPort[] = [];
  for (const { guest, host, address, protocol } of ports) {
    const port = { guest, address, protocol, host: host ?? (await pickPort(taken, address, protocol)) };
    const clashes = [...promised, ...published].some((other) => portsClash(port, other));
    const isFreed = freed.some((other) => portsClash(port, other));
    if (host && (clashes || !(isFreed || (await isPortFree(host, address, protocol))))) {
      throw new Error(`${protocol} port ${host} on ${address} is in use; free it, or choose another in spec.ports`);
    }
    published.push(port);
  }
  return published;
}
