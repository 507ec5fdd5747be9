import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { hasCode } from "./errors.ts";

export type Protocol = "TCP" | "UDP";

export async function isPortFree(port: number, address = "127.0.0.1", protocol: Protocol = "TCP"): Promise<boolean> {
  const listener = protocol === "TCP" ? createServer().listen(port, address) : createSocket("udp4").bind(port, address);
  try {
    await once(listener, "listening");
    return true;
  } catch (error) {
    if (hasCode(error, "EADDRINUSE")) return false;
    if (hasCode(error, "EADDRNOTAVAIL")) throw new Error(`${address} is not an address of this host`);
    throw error;
  } finally {
    await new Promise((closed) => listener.close(() => closed(undefined)));
  }
}

/**
 * Picks a free port and adds it to `taken`. It lies below the range that Linux gives to outgoing
 * connections, so none of those can take it while its owner restarts.
 */
export async function pickPort(taken: Set<number>, address?: string, protocol?: Protocol): Promise<number> {
  for (let attempt = 0; attempt < 1000; attempt++) {
    const port = randomInt(12_000, 30_000);
    if (taken.has(port) || !(await isPortFree(port, address, protocol))) continue;
    taken.add(port);
    return port;
  }
  throw new Error("found no free port from 12000 to 29999");
}
