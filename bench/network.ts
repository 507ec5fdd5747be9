// A Network between two hosts, beside plain VXLAN over the same wire.
import { begin, succeed } from "../test/support/command.ts";
import { startFleet } from "../test/support/fleet-wiring.ts";
import { until } from "../test/support/wait.ts";
import { interleave, type Result, ratio } from "./ratio.ts";

const PORT = 7000;
const ROUND_TRIPS = 1000;
const MEBIBYTES = 128;
/** It answers each small message, and a large stream only at its end. */
const SERVER = `net.createServer({ noDelay: true }, (socket) => socket.on("error", () => {}).on("data", (data) => data.length === 1 && data[0] === 1 && socket.write(data))).listen(${PORT})`;
const client = (host: string) => `(async () => {
  const socket = net.connect({ host: "${host}", port: ${PORT}, noDelay: true });
  await events.once(socket, "connect");
  const startedAt = performance.now();
  for (let trip = 0; trip < ${ROUND_TRIPS}; trip++) await (socket.write(Buffer.of(1)), events.once(socket, "data"));
  const tripsDoneAt = performance.now();
  await events.once(socket.end(Buffer.alloc(${MEBIBYTES} * 2 ** 20)).resume(), "close");
  console.log(JSON.stringify([tripsDoneAt - startedAt, performance.now() - tripsDoneAt]));
})()`;

export async function benchNetwork(): Promise<Result[]> {
  const fleet = await startFleet();
  const { a, b } = fleet;
  const servers = [];
  try {
    await a.apply({ kind: "Network", metadata: { name: "timed" }, spec: { cidr: "10.77.0.0/24" } });
    // A host takes no connection from a Network. So the same VXLAN link is made twice: over WireGuard, and over the wire.
    const places = {
      WireGuard: (host) => ["nsenter", `--net=${host.home.underlay}`],
      VXLAN: (host) => host.island.enter,
    };
    const trials = {};
    for (const [name, enter] of Object.entries(places)) {
      for (const [index, host] of [a, b].entries()) {
        const ip = (line: string) => succeed([...enter(host), "ip", ...line.split(" ")]);
        const other = host === a ? b : a;
        await until("a route to the other host", () => ip(`route get ${other.address}`));
        await ip(`link add timed up mtu 1390 type vxlan id 1 dstport 4789 remote ${other.address}`);
        await ip(`address add 10.78.0.${index + 1}/24 dev timed`);
      }
      servers.push(begin([...enter(b), "node", "-e", SERVER]));
      trials[name] = async () => {
        const [trips, stream] = JSON.parse(await succeed([...enter(a), "node", "-e", client("10.78.0.2")]));
        return { [`${name} trips`]: trips, [`${name} stream`]: stream };
      };
    }
    await until("the Network", trials.WireGuard);
    const sides = await interleave("network", 7, trials);
    return [
      ratio(
        `${MEBIBYTES} MiB across a Network, over plain VXLAN`,
        10,
        sides["WireGuard stream"],
        sides["VXLAN stream"],
      ),
      ratio(
        `${ROUND_TRIPS} round trips across a Network, over plain VXLAN`,
        10,
        sides["WireGuard trips"],
        sides["VXLAN trips"],
      ),
    ];
  } finally {
    for (const server of servers) server.child.kill();
    await fleet.destroy();
  }
}
