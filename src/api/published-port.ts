import type { Port } from "./v1alpha1/guest.ts";
import type { VirtualMachine } from "./v1alpha1/virtual-machine.ts";

export type PublishedPort = Partial<NonNullable<VirtualMachine["spec"]["ports"]>[number]> & { guest: number };

/** Reads `[ADDRESS:]HOST:GUEST[/udp]`, as commands and forms take it. What the text leaves out gets its default later. */
export function readPublishedPort(text: string): PublishedPort | undefined {
  const [, address, host, guest, protocol] = /^(?:(?:([\d.]+):)?(\d*):)?(\d+)(?:\/(tcp|udp))?$/i.exec(text) ?? [];
  if (!guest) return undefined;
  return {
    guest: Number(guest),
    host: host ? Number(host) : undefined,
    address,
    protocol: protocol?.toUpperCase() as PublishedPort["protocol"],
  };
}

export function portsClash(a: Port, b: Port): boolean {
  const sameAddress = a.address === b.address || a.address === "0.0.0.0" || b.address === "0.0.0.0";
  return sameAddress && a.host !== undefined && a.host === b.host && a.protocol === b.protocol;
}
