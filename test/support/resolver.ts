import { getServers } from "node:dns";
import { isIPv4 } from "node:net";
import { join } from "node:path";
import type { Running } from "./command.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

/** Starts the host's resolver on an installation's island. It knows only these names, and logs each question. */
export async function startResolver(h: Installation, addresses: Record<string, string>): Promise<Running> {
  // slirp4netns asks the address in /etc/resolv.conf, which inside the island is the island's own.
  const nameserver = getServers().find(isIPv4) ?? "127.0.0.1";
  if (!nameserver.startsWith("127.")) await h.island.addAddress(nameserver);
  const records = Object.entries(addresses).map(([name, address]) => `--host-record=${name},${address}`);
  const closed = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"];
  const resolver = h.beginInside([
    join(h.home.tree, "bin/dnsmasq"),
    "--no-daemon",
    "--log-queries",
    ...closed,
    ...records,
  ]);
  await until("the resolver to start", async () => resolver.output.stderr.includes("started"));
  return resolver;
}
