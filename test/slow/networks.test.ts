import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Hosts, Networks, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { exists, listFolder } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { requireProgram } from "../../src/system/run.ts";
import { attempt, succeed } from "../support/command.ts";
import { sharedFleet } from "../support/fleet.ts";
import { type FleetHost, ip } from "../support/fleet-wiring.ts";
import { processesUnder } from "../support/leftovers.ts";
import { boot, machine, remove } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const PUBLIC = "203.0.113.7";
const DROP_POLICY = "table ip other { chain passing { type filter hook forward priority 0; policy drop; }; }";
const network = (name: string, spec: object) => ({ kind: "Network", metadata: { name }, spec });

describe.runIf(isRoot())("Networks across three hosts", () => {
  const fleet = sharedFleet();
  const on = (host: FleetHost, line: string) => succeed([...host.island.enter, "sh", "-c", line]);
  const sh = (vm: string, line: string) => fleet.a.sh(vm, line);
  const addressOf = async (vm: string) =>
    (await fleet.a.until(VirtualMachines, vm, ({ status }) => status?.ip)).status.ip;
  const pings = async (vm: string, target: string) =>
    (await sh(vm, `ping -c 1 -W 2 ${target} >/dev/null 2>&1; echo $?`)) === "0";
  const fetches = async (vm: string, target: string) =>
    (await sh(vm, `nc -w 2 ${target} </dev/null 2>&1 | head -c 4; true`)) === "SSH-";
  const servers = [0, 1].map(() => createServer((socket) => socket.on("error", () => {}).end("SSH-")));
  const before = new Map<FleetHost, string>();
  const stateOf = (host: FleetHost) =>
    on(host, "ip -brief link; ip route; nft list ruleset; cat /proc/sys/net/ipv4/ip_forward");

  beforeAll(async () => {
    const { a, b, hosts } = fleet;
    for (const host of hosts) {
      await on(host, `nft '${DROP_POLICY}'`);
      before.set(host, await stateOf(host));
    }
    await a.island.addAddress(PUBLIC).then(() => a.island.listen(servers[0], 7000, "0.0.0.0"));
    await ip(b.island, `route add ${PUBLIC} via ${a.address}`);
    before.set(b, await stateOf(b));
    await b.island.listen(servers[1], 7000, "0.0.0.0");
    await a.apply(
      network("lab", { cidr: "10.77.0.0/24", mtu: 1400 }),
      network("open", { cidr: "10.0.0.0/16", egress: "all" }),
    );
    await boot(a, {
      one: { network: "lab", hostName: "a", egress: "none", ports: [{ guest: 22 }], stopGraceSeconds: 0 },
      two: { network: "lab", hostName: "b", stopGraceSeconds: 0 },
      other: { network: "open", hostName: "b", stopGraceSeconds: 0 },
    });
  });
  afterAll(() => servers.map((server) => server.close()));

  test("VMs on different hosts reach each other by address and by name, though the hosts' forward policy is drop", async () => {
    expect([await addressOf("one"), await addressOf("two")].sort()).toEqual(["10.77.0.2", "10.77.0.3"]);
    for (const target of [await addressOf("two"), "two", "two.default.hearth.internal"])
      expect([target, await pings("one", target)]).toEqual([target, true]);
    expect(await pings("two", "one")).toBe(true);
    expect(await pings("two", "other")).toBe(false);
  });

  test("the guest has the Network's MTU, and 100 MB cross two hosts", async () => {
    expect(await sh("one", "cat /sys/class/net/eth0/mtu")).toBe("1400");
    const received = sh("two", "nc -l -p 9000 -e sh -c 'wc -c >/dev/shm/count' && cat /dev/shm/count");
    await sh("one", "until head -c 100000000 /dev/zero | nc two 9000; do sleep 0.2; done");
    expect(await received).toBe("100000000");
  });

  test("DHCP gives a guest its own address, and still does after its server was killed", async () => {
    const [server] = (await processesUnder(fleet.a.home.runs)).filter(({ command }) => /^\S*dnsmasq/.test(command));
    expect(await readFile(`/proc/${server.pid}/status`, "utf8")).toMatch(/^Uid:\s+[1-9].*^CapEff:\s+0+1000$/ms);
    process.kill(server.pid, "SIGKILL");
    const script = `printf '#!/bin/sh\\necho got $ip $router $dns $mtu' >/root/s; chmod +x /root/s; udhcpc -fqn -t 10 -T 1 -s /root/s 2>&1`;
    expect(await sh("one", script)).toContain(`got ${await addressOf("one")} 10.77.0.1 10.77.0.1 1400`);
  });

  test("a spoofed address is dropped, whether IP or MAC", async () => {
    const two = await addressOf("two");
    const echoes = () => sh("two", "awk '/^Icmp: [0-9]/ { print $10 }' /proc/net/snmp");
    const mac = await sh("one", "cat /sys/class/net/eth0/address");
    const theirs = await sh("two", "cat /sys/class/net/eth0/address");
    const start = Number(await echoes());
    const pin = `arp -s ${two} ${theirs}`;
    await sh(
      "one",
      `${pin}; ip address add 10.77.0.99/24 dev eth0; ping -c 2 -W 1 -I 10.77.0.99 ${two}; ip address del 10.77.0.99/24 dev eth0`,
    );
    await sh(
      "one",
      `ip link set eth0 address 02:00:00:00:00:99; ${pin}; ping -c 2 -W 1 ${two}; ip link set eth0 address ${mac}`,
    );
    expect(Number(await echoes())).toBe(start);
    expect(await pings("one", two)).toBe(true);
    expect(Number(await echoes())).toBe(start + 1);
  });

  test("every host reaches the guests, and no guest reaches a host on the Network or another Network", async () => {
    const one = await addressOf("one");
    for (const host of fleet.hosts) expect(await on(host, `bash -c 'head -c 4 </dev/tcp/${one}/22'`)).toBe("SSH-");
    const { status } = await fleet.a.until(Networks, "lab", isReady);
    expect(await fetches("two", `${status.hosts[1].ip} 7000`)).toBe(false);
    expect(await fetches("two", `${one} 22`)).toBe(true);
    expect(await fetches("other", `${one} 22`)).toBe(false);
  });

  test("egress is the Network's, or the VM's where that is stricter, and published ports answer", async () => {
    const lan = `${fleet.a.address} 7000`;
    const internet = `${PUBLIC} 7000`;
    expect([await fetches("other", lan), await fetches("other", internet)]).toEqual([true, true]);
    expect([await fetches("two", `${fleet.b.address} 7000`), await fetches("two", internet)]).toEqual([false, true]);
    expect(await fetches("one", `${fleet.b.address} 7000`)).toBe(false);
    const socket = await fleet.a.island.connect((await fleet.runOf("one")).status.ports[0].host);
    expect(`${await once(socket.resume(), "data")}`).toMatch(/^SSH-/);
    socket.destroy();
  });

  test("a VM keeps its address through a restart, and others know a new VM's name until it is deleted", async () => {
    const address = await addressOf("two");
    await fleet.a.hearth(["restart", "two"]);
    expect(await sh("two", "ip -4 address show eth0")).toContain(`${address}/24`);
    await fleet.a.apply(machine("late", { network: "lab", action: "stop" }));
    const resolves = async () => (await sh("one", "nslookup -type=a late 2>&1; true")).includes("10.77.0.4");
    await until("the name to resolve", resolves);
    await remove(fleet.a, "late");
    await until("the name to go", async () => !(await resolves()));
  });

  test.each([
    [{ cidr: "10.77.0.5/24" }, /spec.cidr.*such as 10.77.0.0\/24/],
    [{ cidr: "127.0.0.0/24" }, /spec.cidr/],
    [{ cidr: "10.0.0.0/8" }, /from \/16 to \/29/],
    [{}, /exactly one of cidr and bridge/],
    [{ bridge: "br0", egress: "none" }, /go with cidr/],
    [{ bridge: "br0 up" }, /spec.bridge/],
  ])("%j is refused at apply", (spec, refusal) => expect(fleet.a.apply(network("bad", spec))).rejects.toThrow(refusal));

  test("between hosts only WireGuard passes, full-sized packets too, and a stranger's frames are not taken", async () => {
    const { a, b, middle } = fleet;
    const inMiddle = (line: string) => succeed([...middle.enter, "sh", "-ec", line]);
    // The first byte of a packet is 8 in VXLAN, and at most 4 in WireGuard.
    const counters = "udp dport 4799 @th,64,8 8 counter name plain; udp dport 4799 @th,64,8 4 counter name encrypted;";
    await inMiddle(
      `nft 'table bridge spy { counter plain {}; counter encrypted {}; chain seen { type filter hook forward priority 0; ${counters} }; }'`,
    );
    expect(await sh("one", "ping -c 3 -s 1422 two >/dev/null; echo $?")).toBe("0");
    await sh("two", "mkdir -p /www; head -c 2000000 /dev/urandom >/www/big; httpd -p 8000 -h /www");
    expect(await sh("one", "wget -qO- http://two:8000/big | md5sum")).toBe(await sh("two", "md5sum </www/big"));
    expect(await inMiddle("nft list counters bridge")).toMatch(/plain {\s+packets 0 .*encrypted {\s+packets [1-9]/s);

    const { vni } = (await a.until(Networks, "lab", isReady)).status;
    const peers = [a, b].map(({ address }) => `bridge fdb append 00:00:00:00:00:00 dev stranger dst ${address}`);
    await inMiddle(`ip address add 192.0.2.99/24 dev switch; ip link add stranger up type vxlan id ${vni} dstport 4799
      ip address add 10.77.0.99/24 dev stranger; ${peers.join("; ")}`);
    const knock = `net.connect({ host: "${await addressOf("one")}", port: 22, timeout: 3000 }).on("timeout", process.exit).on("error", () => {})`;
    await succeed([...middle.enter, "node", "-e", knock]);
    expect(await sh("one", "cat /proc/net/arp")).not.toContain("10.77.0.99");
    await inMiddle("ip link delete stranger; ip address flush dev switch; nft delete table bridge spy");
  });

  test("a VM says when its Network is missing, closed to it or full", async () => {
    const { a } = fleet;
    await a.apply(
      network("closed", { cidr: "10.78.0.0/24", namespaces: ["team"] }),
      network("tiny", { cidr: "10.79.0.0/29" }),
    );
    await expect(a.hearth(["run", "x", "--rm", "--network", "nowhere"])).rejects.toThrow(
      /Network "nowhere" does not exist/,
    );
    await expect(a.hearth(["run", "x", "--rm", "--network", "closed"])).rejects.toThrow(/does not list default/);
    await expect(a.hearth(["run", "x", "-p", "4799:53/udp"])).rejects.toThrow(/carries Networks/);
    const names = ["f1", "f2", "f3", "f4"];
    await a.apply(...names.map((name) => machine(name, { network: "tiny", action: "stop" })));
    await a.apply(machine("f5", { network: "tiny" }));
    await a.until(VirtualMachines, "f5", ({ status }) => status?.message?.includes("no address left"));
    await remove(a, "f5", ...names);
  });

  test("on an existing bridge the LAN gives the address, and a forward policy that would drop it is named", async () => {
    const { a, c } = fleet;
    await ip(c.island, "link add lan up type bridge", "address add 198.51.100.1/24 dev lan");
    const serving = [
      "--no-daemon",
      "--conf-file=/dev/null",
      "--port=0",
      "--no-ping",
      "--leasefile-ro",
      "--interface=lan",
    ];
    const dhcp = c.beginInside([requireProgram("dnsmasq"), ...serving, "--dhcp-range=198.51.100.50,198.51.100.50"]);
    try {
      await a.apply(network("lan", { bridge: "lan" }));
      await a.until(Hosts, "a", ({ status }) => status.unusableNetworks?.lan === 'there is no bridge "lan"');
      await a.until(Hosts, "b", ({ status }) => status.unusableNetworks?.lan);
      await boot(a, { outside: { network: "lan", stopGraceSeconds: 0 } });
      expect(await addressOf("outside")).toBe("198.51.100.50");
      expect(await pings("outside", "198.51.100.1")).toBe(true);
      const filtered =
        (await attempt([...c.island.enter, "cat", "/proc/sys/net/bridge/bridge-nf-call-iptables"])).stdout === "1\n";
      const { message = "" } = conditionOf((await a.until(Hosts, "c", isReady)).status, "Networks");
      expect(message.includes('forward policy of table ip other drops what crosses bridge "lan"')).toBe(filtered);
      await remove(a, "outside");
    } finally {
      dhcp.child.kill();
      await ip(c.island, "link delete lan");
    }
  });

  test("a Network can't be deleted before its VMs, and then leaves the hosts as they were", async () => {
    const { a, hosts } = fleet;
    await expect(a.hearth(["delete", "networks.hearth.internal", "lab"])).rejects.toThrow(
      /used by VM default\/one, VM default\/two/,
    );
    expect(await pings("one", "two")).toBe(true);
    await remove(a, "one", "two", "other");
    await a.hearth(["delete", "networks.hearth.internal", "--all"]);
    for (const host of hosts) {
      await until(
        "its namespaces to go",
        async () => (await listFolder(host.home.networks)).length === 0 && !(await exists(host.home.underlay)),
      );
      expect(await stateOf(host)).toBe(before.get(host));
    }
  });
});
