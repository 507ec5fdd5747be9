// IPv4 ranges and ports, and how a Network divides its range.

export const DEFAULT_MTU = 1450;
/** The UDP port of WireGuard between hosts, and of the VXLAN inside it. */
export const NETWORK_PORT = 4799;

export interface Range {
  first: number;
  size: number;
  prefix: number;
}

/** A bare address is a range of one. */
export function parseRange(cidr: string): Range {
  const [address = "", length = "32"] = cidr.split("/");
  const size = 2 ** (32 - Number(length));
  const value = address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
  return { first: value - (value % size), size, prefix: Number(length) };
}

export function addressAt({ first }: Range, offset: number): string {
  return [24, 16, 8, 0].map((shift) => ((first + offset) >>> shift) & 255).join(".");
}

export function overlaps(a: Range, b: Range): boolean {
  return a.first < b.first + b.size && b.first < a.first + a.size;
}

export function gatewayOf(range: Range): string {
  return addressAt(range, 1);
}

/** Every address that can be given out, lowest first. */
export function usableAddresses(range: Range): string[] {
  return Array.from({ length: range.size - 3 }, (_, index) => addressAt(range, index + 2));
}
