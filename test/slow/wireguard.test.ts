// wireguard-go's control socket exists a moment before it listens. Here that moment lasts a second.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Networks } from "../../src/api/kinds.ts";
import { isRoot } from "../../src/system/home.ts";
import { requireProgram } from "../../src/system/run.ts";
import { attempt, succeed } from "../support/command.ts";
import { startFleet } from "../support/fleet-wiring.ts";
import { until } from "../support/wait.ts";

const LEAVE_SOCKET = 'net.createServer().listen(process.argv[1], () => process.kill(process.pid, "SIGKILL"))';

test.runIf(isRoot())("hosts reach each other on a Network, though wireguard-go is slow to listen", async ({ skip }) => {
  const folder = await mkdtemp(join(tmpdir(), "hearth-wireguard-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const slow = join(folder, "wireguard-go");
  const script = `#!/bin/sh -e
socket=/var/run/wireguard/$2.sock
mkdir -p /var/run/wireguard
"${process.execPath}" -e '${LEAVE_SOCKET}' "$socket" || sleep 1
test -S "$socket"
exec "${requireProgram("wireguard-go")}" "$@"
`;
  await writeFile(slow, script, { mode: 0o755 });
  const { a, destroy } = await startFleet({ HEARTH_WIREGUARD_GO: slow });
  onTestFinished(destroy);

  const { status: refusal } = await attempt([...a.island.enter, "ip", "link", "add", "trial", "type", "wireguard"]);
  skip(refusal === 0, "this kernel has WireGuard, so hearth would not run wireguard-go");

  await a.apply({ kind: "Network", metadata: { name: "lab" }, spec: { cidr: "10.77.0.0/24" } });
  const { status } = await a.until(Networks, "lab", (network) => network.status?.hosts?.length === 3);
  // A host takes no connection from a Network, but it does answer ARP.
  for (const { ip } of status.hosts.slice(1)) {
    const ask = `echo >/dev/udp/${ip}/9; ip neighbour show ${ip} nud reachable`;
    const answer = await until(`an answer from ${ip}`, () => succeed([...a.island.enter, "bash", "-c", ask]));
    expect(answer).toContain("lladdr");
  }
});
