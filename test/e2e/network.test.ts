// A second island, behind a veth, stands in for other machines.

import { once } from "node:events";
import { stat } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { isRoot } from "../../src/system/home.ts";
import { clientOf } from "../support/client.ts";
import { ip } from "../support/fleet-wiring.ts";
import { HEARTH, type Installation } from "../support/installation.ts";
import { type Island, makeIsland } from "../support/island.ts";
import { processesUnder } from "../support/leftovers.ts";
import { hostPrograms } from "../support/oci-images.ts";
import { startResolver } from "../support/resolver.ts";
import { boot, machine, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const ADDRESSES = { host: "203.0.113.1", later: "203.0.113.2", internet: "198.51.100.1", private: "192.168.77.1" };
const PUBLISHED = 18080;
const ISCSI = 3260;
const NOBODY = 65534;

if (!isRoot()) console.warn("SKIPPED: the network tests need root, to give their namespace addresses");

function listen(island: Island, port = 0): Promise<number> {
  const greeter = createServer((socket) => socket.on("error", () => {}).end("hello\n"));
  return island.listen(greeter, port, "0.0.0.0");
}

/** Those of `targets` that answer the guest. */
async function reached(h: Installation, vm: string, targets: string[], port: number): Promise<string[]> {
  const tries = targets.map(
    (target) => `(echo GET / HTTP/1.0; echo; sleep 1) | nc -w 3 ${target} ${port} | grep -q hello && echo ${target} &`,
  );
  return (await h.sh(vm, `${tries.join("\n")}\nwait`)).split("\n").filter(Boolean).sort();
}

async function serve(h: Installation, vm: string): Promise<string> {
  await h.sh(vm, "mkdir /www; echo hello >/www/index.html; httpd -p 80 -h /www");
  const socket = await h.island.connect(PUBLISHED);
  socket.write("GET / HTTP/1.0\r\n\r\n");
  return text(socket);
}

const LOOPBACK_ALIASES = ["10.0.2.2", "10.0.2.3", "10.0.3.2", "10.0.3.3", "10.0.3.100"];
const EVERYWHERE = [...LOOPBACK_ALIASES, ...Object.values(ADDRESSES)];

describe.runIf(isRoot())("with a private network for each guest", () => {
  const h = sharedInstallation();
  let port: number;
  let outside: Island;
  afterAll(() => outside?.close());
  beforeAll(async () => {
    port = await listen(h.island);
    outside = await makeIsland();
    await ip(
      h.island,
      `link add eth0 up type veth peer name eth0 netns ${outside.pid}`,
      `address add ${ADDRESSES.host}/32 dev eth0`,
    );
    await ip(outside, "link set eth0 up", "route add default dev eth0");
    await ip(h.island, "route add default dev eth0");
    for (const address of [ADDRESSES.internet, ADDRESSES.private]) await outside.addAddress(address);
    for (const each of [port, ISCSI]) await listen(outside, each);
    const ports = [
      { guest: 80, host: PUBLISHED },
      { guest: 7, protocol: "UDP" },
    ];
    await boot(h, { closed: { egress: "none", ports }, usual: {}, open: { egress: "all" } });
    await h.island.addAddress(ADDRESSES.later);
  });

  test.concurrent("by default a guest reaches the internet, and neither a private address nor the host, even at an address that it got later", async () => {
    expect(await reached(h, "usual", EVERYWHERE, port)).toEqual([ADDRESSES.internet]);
  });

  test.concurrent("with egress none it reaches nothing", async () => {
    expect(await reached(h, "closed", EVERYWHERE, port)).toEqual([]);
  });

  test.concurrent("with egress all it reaches every address but the host's loopback", async () => {
    expect(await reached(h, "open", EVERYWHERE, port)).toEqual(Object.values(ADDRESSES).sort());
  });

  test.concurrent("no guest reaches an iSCSI target, where Longhorn would serve any volume", async () => {
    expect(await reached(h, "open", [ADDRESSES.private, ADDRESSES.internet], ISCSI)).toEqual([]);
  });

  test("a guest resolves names through the host's resolver, unless its egress is none", async ({ onTestFinished }) => {
    const resolver = await startResolver(h, { "far.example": ADDRESSES.internet });
    onTestFinished(async () => {
      resolver.child.kill();
      await resolver.ended;
    });
    const answered = await Promise.all(["usual", "open", "closed"].map((vm) => reached(h, vm, ["far.example"], port)));
    expect(answered).toEqual([["far.example"], ["far.example"], []]);
  });

  test("a published port answers the host, and no other guest", async () => {
    expect(await serve(h, "closed")).toMatch(/hello\n$/);
    for (const vm of ["usual", "open"])
      expect(await reached(h, vm, [...EVERYWHERE, "10.0.2.15"], PUBLISHED)).toEqual([]);
  });

  test("a published port serves 200 clients that come at once", async () => {
    const sockets = await Promise.all(Array.from({ length: 200 }, () => h.island.connect(PUBLISHED)));
    const answers = await Promise.all(
      sockets.map((socket) => text(socket.on("error", () => {}).end("GET / HTTP/1.0\r\n\r\n"))),
    );
    expect(answers.filter((answer) => answer.endsWith("hello\n"))).toHaveLength(200);
  });

  test("a published port is served again after its forwarder is killed", async () => {
    const forwarders = (await processesUnder(h.home.runs)).filter(
      ({ command }) => command === "hearth-native forward ",
    );
    expect(forwarders).toHaveLength(3);
    for (const { pid } of forwarders) process.kill(pid, "SIGKILL");
    await until("an answer", async () => text((await h.island.connect(PUBLISHED)).end("GET / HTTP/1.0\r\n\r\n")));
  });

  test("a UDP port with no host port gets a free one, which status shows, and each client gets its own replies", async () => {
    const vm = await (await clientOf(h)).get("closed");
    for (const { path, data } of await hostPrograms({ "/bin/perl": "/usr/bin/perl" }))
      await vm.writeFile(path, data, { mode: 0o755 });
    const echo =
      '$| = 1; socket S, 2, 2, 0; bind S, pack "S n x12", 2, 7; print "bound"; send S, $text, 0, $peer while $peer = recv S, $text, 99, 0';
    await once((await vm.spawn(["perl", "-e", echo], { detach: true })).stdout, "data");
    const udp = vm.object.status.ports.find(({ protocol }) => protocol === "UDP");
    const clients = `for (const name of "abcde") {
      const socket = dgram.createSocket("udp4").on("message", (reply) => console.log(name + reply, socket.close() && ""));
      socket.send(name, ${udp.host}, "127.0.0.1");
    }`;
    const { stdout } = await h.beginInside(["node", "-e", clients]).ended;
    expect(stdout.trim().split(/\s+/).sort()).toEqual(["aa", "bb", "cc", "dd", "ee"]);
  });

  test("making a guest's network unmounts nothing where mounts are shared, as they are under systemd", async () => {
    const script = `mount --make-rshared / && mount -t tmpfs data /mnt && before=$(cat /proc/self/mountinfo) &&
      "$@" doctor; [ "$before" = "$(cat /proc/self/mountinfo)" ] && echo "mounts are unchanged"`;
    const { stdout } = await h.beginInside(["unshare", "--mount", "sh", "-c", script, "sh", ...HEARTH]).ended;
    expect(stdout).toMatch(/ok +guest network.*mounts are unchanged/s);
  });

  test("a VM whose host port is taken waits and says so", async () => {
    await h.apply(machine("rival", { ports: [{ guest: 80, host: PUBLISHED }] }));
    await h.until(VirtualMachines, "rival", (vm) =>
      vm.status?.message?.includes(`port ${PUBLISHED} on 127.0.0.1 is in use`),
    );
  });
});

describe.runIf(isRoot())("for an ordinary user", () => {
  const h = sharedInstallation({ uid: NOBODY });

  test("a guest reaches no address of the host's, its port is published, and a weaker network is named", async () => {
    const port = await listen(h.island);
    await h.island.addAddress(ADDRESSES.host);
    await boot(h, { own: { ports: [{ guest: 80, host: PUBLISHED }] } });
    await h.island.addAddress(ADDRESSES.later);
    expect(await reached(h, "own", [...LOOPBACK_ALIASES, ADDRESSES.host, ADDRESSES.later], port)).toEqual([]);
    expect(await serve(h, "own")).toMatch(/hello\n$/);
    const hasTaps = (await h.beginInside(["unshare", "-Urn", "test", "-w", "/dev/net/tun"]).ended).status === 0;
    const { status } = await h.until(VirtualMachines, "own", isReady);
    expect(conditionOf(status, "PrivateNetwork")?.reason).toBe(hasTaps ? undefined : "UserMode");
  });

  test("a folder of the user's is shared", async () => {
    const write = ["sh", "-c", "stat -c %U /shared; echo mine >/shared/file"];
    expect(
      await h.hearth(["run", "sharer", "--rm", "--sudo-user", "dev", "--mount", `${h.folder}:/shared`, "--", ...write]),
    ).toBe("dev\n");
    expect((await stat(join(h.folder, "file"))).uid).toBe(NOBODY);
  });
});
