// A Network between two hosts, beside plain VXLAN over the same wire.
import { Networks } from "../src/api/kinds.ts";
import { begin, succeed } from "../test/support/command.ts";
import { ip, startFleet } from "../test/support/fleet-wiring.ts";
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
  const server = begin([...b.island.enter, "node", "-e", SERVER]);
  try {
    await a.apply({ kind: "Network", metadata: { name: "timed" }, spec: { cidr: "10.77.0.0/24" } });
    const { status } = await a.until(Networks, "timed", (network) => network.status?.hosts?.length === 3);
    for (const [index, [host, other]] of [
      [a, b],
      [b, a],
    ].entries()) {
      await ip(
        host.island,
        `link add plain up type vxlan id 1 dstport 4789 remote ${other.address} dev eth0`,
        `address add 10.78.0.${index + 1}/24 dev plain`,
      );
    }
    const trial = (name: string, address: string) => async () => {
      const [trips, stream] = JSON.parse(await succeed([...a.island.enter, "node", "-e", client(address)]));
      return { [`${name} trips`]: trips, [`${name} stream`]: stream };
    };
    const trials = {
      WireGuard: trial("WireGuard", status.hosts.find(({ name }) => name === "b").ip),
      VXLAN: trial("VXLAN", "10.78.0.2"),
    };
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
    server.child.kill();
    await fleet.destroy();
  }
}
