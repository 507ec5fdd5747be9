import { X509Certificate } from "node:crypto";
import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Disks, Hosts, MachineImages, MicroVMs, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { openPath, openRawStream, routeTo } from "../../src/kube/client/agent-streams.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { peerPath } from "../../src/protocol/peers.ts";
import { readText } from "../../src/system/files.ts";
import { agentKubeconfig, isRoot } from "../../src/system/home.ts";
import { type Fleet, type FleetHost, wireFleet } from "../support/fleet-wiring.ts";
import { boot, machine, remove } from "../support/suite.ts";
import { until } from "../support/wait.ts";

if (!isRoot()) console.warn("SKIPPED: the fleet tests need root, to wire namespaces together");

describe.runIf(isRoot())("three hosts", () => {
  let fleet: Fleet;
  let [a, b, c] = [] as unknown as [FleetHost, FleetHost, FleetHost];
  const token = async (...flags: string[]) => (await a.hearth(["host", "token", ...flags])).trim();
  const joinAs = (host: FleetHost, name: string, word: string) =>
    host.hearth(["host", "join", word, "--name", name, "--listen", host.address]);
  const certificateOf = async (host: FleetHost) =>
    new X509Certificate((await loadKubeconfig(agentKubeconfig(host.home))).cert ?? "");
  const kubectlAs = (kubeconfig: string, ...words: string[]) =>
    a.hearth(["kubectl", "--kubeconfig", kubeconfig, ...words]);
  let firstCertificate: X509Certificate;

  beforeAll(async () => {
    fleet = await wireFleet({ HEARTH_HOST_CERTIFICATE_SECONDS: "150" });
    ({ a, b, c } = fleet);
  });
  afterAll(() => fleet.destroy());

  test("an installation starts to listen without disturbing its guest", async () => {
    await a.hearth(["up", "--name", "a"]);
    const bootID = await a.hearth(["run", "early", "--", "cat", "/proc/sys/kernel/random/boot_id"]);
    await expect(token()).rejects.toThrow(/hearth up --listen/);
    await expect(a.hearth(["up", "--listen", b.address])).rejects.toThrow(/not an address of this host/);
    await a.hearth(["up", "--listen", a.address]);
    expect(await a.hearth(["ssh", "early", "--", "cat", "/proc/sys/kernel/random/boot_id"])).toBe(bootID);
  });

  test("a cut, expired or misdirected token and a taken name are refused, and a good token then joins", async () => {
    const brief = await token("--ttl", "1s");
    const good = await token();
    await expect(joinAs(b, "b", good.slice(0, -20))).rejects.toThrow(/not a whole join token/);
    const { ca = "" } = await loadKubeconfig(a.home.kubeconfig);
    const otherAuthority = new X509Certificate((await readText(join(a.home.pki, "etcd-ca.crt"))) ?? "").raw.toString(
      "base64url",
    );
    const forged = good.replace(new X509Certificate(ca).raw.toString("base64url"), otherAuthority);
    await expect(joinAs(b, "b", forged)).rejects.toThrow(/certificate/);
    await expect(joinAs(b, "a", good)).rejects.toThrow(/already a host "a"/);
    await expect(b.hearth(["host", "join", good, "--name", "b", "--listen", "127.0.0.1"])).rejects.toThrow(
      /can't reach 127.0.0.1/,
    );
    await expect(joinAs(b, "b", brief)).rejects.toThrow(/expired/);
    await Promise.all([joinAs(b, "b", good), joinAs(c, "c", good)]);
    firstCertificate = await certificateOf(b);
    expect(
      (await a.hearth(["get", "hosts", "--no-headers"]))
        .match(/^\w +True +false +[\d.]+/gm)
        ?.map((row) => row.split(/ +/)),
    ).toEqual([
      ["a", "True", "false", a.address],
      ["b", "True", "false", b.address],
      ["c", "True", "false", c.address],
    ]);
    await expect(b.hearth(["get", "vm"])).rejects.toThrow(/only joined an installation/);
    expect(JSON.parse(await b.hearth(["status", "-o", "json"])).components).toMatchObject([{ name: "agent" }]);
  });

  test("a VM on another host gets its image by digest, and answers from anywhere", async () => {
    expect(await a.hearth(["run", "far", "--host", "b", "--", "hostname"])).toBe("far\n");
    const { status } = await a.until(MachineImages, "starter", isReady);
    expect(await readdir(b.home.images)).toEqual([status?.content?.sha256]);
    expect(await c.hearth(["--kubeconfig", a.home.kubeconfig, "logs", "far"])).toContain("hearth: ready");
  });

  test("a burst fills the hosts and overbooks none, and a VM that waited takes the room that another frees", async () => {
    const limit = (name: string, allocatable: object) => ({ kind: "Host", metadata: { name }, spec: { allocatable } });
    await a.apply(limit("a", { memory: "256Mi" }), limit("b", { cpus: 2 }), limit("c", { memory: "256Mi" }));
    const names = Array.from({ length: 8 }, (_, index) => `burst-${index}`);
    const api = await a.api();
    await Promise.all(
      names.map((name) =>
        api.create(VirtualMachines, { metadata: { name, namespace: "default" }, spec: { stopGraceSeconds: 0 } }),
      ),
    );
    const settled = (count: number) =>
      until(
        "each VM to run or be refused",
        async () => {
          const vms = (await api.list(VirtualMachines)).items.filter(({ metadata }) => names.includes(metadata.name));
          const running = vms.filter(({ status }) => status?.phase === "Running");
          const refused = vms.filter(({ status }) => conditionOf(status, "Ready")?.reason === "Unschedulable");
          return running.length >= count && running.length + refused.length === vms.length
            ? { running, refused }
            : undefined;
        },
        180_000,
      );
    const { running, refused } = await settled(4);
    expect(running.map(({ status }) => status?.hostName).sort()).toEqual(["a", "b", "c", "c"]);
    expect(refused[0]?.status?.message).toMatch(/"a" has less than 128Mi.*"b" has fewer than 1 virtual CPUs/);
    await remove(a, running[0]?.metadata.name ?? "");
    expect((await settled(4)).refused).toHaveLength(3);
    await a.hearth(["delete", "vm", ...names, "--ignore-not-found"]);
  });

  test("a Volume is made on its first VM's host, and ties later ones to it", async () => {
    await a.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "8Mi" } });
    await a.hearth(["run", "first", "--rm", "--host", "c", "-v", "data", "--", "true"]);
    await a.apply(machine("second", { volumes: ["data"], hostName: "a" }));
    await a.until(VirtualMachines, "second", ({ status }) =>
      status?.message?.includes('but Volume "data" is on host "c"'),
    );
    await boot(a, { second: { volumes: ["data"] } });
    expect((await a.until(VirtualMachines, "second", isReady)).status?.hostName).toBe("c");
    await remove(a, "second");
  });

  test("one host's credential can't change another's objects, read its Secrets or open a guest's streams", async () => {
    const asC = (...words: string[]) => kubectlAs(agentKubeconfig(c.home), ...words);
    await asC("get", "secrets", "-n", "host-c");
    for (const words of [
      "get secrets -n host-b",
      "get secrets -n default",
      "delete hp hearth-agent -n host-b",
      'patch host b --subresource=status --type=merge -p {"status":{"address":"192.0.2.3"}}',
      'patch host c --type=merge -p {"metadata":{"labels":{"trusted":"yes"}}}',
      "get vm",
    ]) {
      await expect(asC(...words.split(" "))).rejects.toThrow(/Forbidden/);
    }
    const [own] = (await (await a.api()).list(Disks, { namespace: "host-c" })).items;
    const relabel = asC(
      "label",
      "disks.hearth.internal",
      own.metadata.name,
      "-n",
      "host-c",
      "hearth.internal/parent-uid=x",
      "--overwrite",
    );
    await expect(relabel).rejects.toThrow(/may change only its finalizers/);
    const { metadata, spec } = await fleet.runOf("far");
    const agent = (await a.until(VirtualMachines, "far", isReady)).status.agent;
    const there = { ...agent, address: "127.0.0.1", port: await c.island.expose(agent.port, agent.address) };
    const connection = await loadKubeconfig(agentKubeconfig(c.home));
    await expect(
      openPath(connection, there, peerPath({ what: "disks", name: spec.disks[0].name, part: "disk.img" })),
    ).rejects.toThrow(/no such disk for host "c"/);
    await expect(
      openPath(connection, there, peerPath({ what: "runs", name: metadata.uid, part: "memory" }), true),
    ).rejects.toThrow(/awaits no such guest/);
    const vm = await a.until(VirtualMachines, "far", isReady);
    await expect(openRawStream(connection, there, routeTo("virtualmachines", vm, "console"))).rejects.toThrow(
      /may not get/,
    );
    await expect(
      openPath(
        { ...connection, cert: undefined, key: undefined },
        there,
        peerPath({ what: "images", name: "0".repeat(64) }),
      ),
    ).rejects.toThrow(/needs a host's certificate/);
    expect(
      (await c.attempt(["--kubeconfig", agentKubeconfig(c.home), "-n", "host-b", "logs", "process/hearth-agent"]))
        .status,
    ).toBe(1);
  });

  test("a hearth-user runs VMs in one namespace, and reaches neither a host's files nor another namespace's console", async () => {
    const file = join(a.folder, "user.kubeconfig");
    await writeFile(file, await a.hearth(["user", "kubeconfig", "someone", "-n", "team", "--ttl", "1h"]));
    expect(await c.hearth(["--kubeconfig", file, "run", "own", "--rm", "--", "hostname"])).toBe("own\n");
    await expect(c.hearth(["--kubeconfig", file, "-n", "default", "console", "far"])).rejects.toThrow(/forbidden/);
    await expect(c.hearth(["--kubeconfig", file, "image", "import", "x", "/etc/passwd"])).rejects.toThrow(/forbidden/);
    const process = {
      apiVersion: "hearth.internal/v1alpha1",
      kind: "HostProcess",
      metadata: { name: "x", namespace: "host-b" },
      spec: { exec: "/bin/true" },
    };
    await expect(
      a.hearth(["kubectl", "--kubeconfig", file, "create", "-f", "-"], { input: JSON.stringify(process) }),
    ).rejects.toThrow(/Forbidden/);
    await expect(a.hearth(["user", "kubeconfig", "someone", "-n", "host-b"])).rejects.toThrow(/not for users/);
  });

  test("a partitioned host's VM keeps running and shows Unknown, and is Ready again afterwards", async () => {
    const vmm = async () => {
      const { status } = await a.until(VirtualMachines, "far", isReady);
      const { items } = await (await a.api()).list(MicroVMs, { name: status?.microVM });
      return items[0]?.status?.runtime?.pid ?? 0;
    };
    const pid = await vmm();
    // Just after a renewal, so that its certificate outlasts the partition.
    const { serialNumber } = await certificateOf(b);
    await until("a renewal", async () => (await certificateOf(b)).serialNumber !== serialNumber, 150_000);
    await fleet.setLink(b, "down");
    await a.until(VirtualMachines, "far", ({ status }) => conditionOf(status, "Ready")?.status === "Unknown");
    expect(process.kill(pid, 0)).toBe(true);
    await expect(a.hearth(["host", "drain", "b"])).rejects.toThrow(/down or silent/);
    expect((await a.until(Hosts, "b", () => true)).spec).toMatchObject({ drain: false, unschedulable: false });
    expect(await b.attempt(["status"])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("check hearth on the first host"),
    });
    await fleet.setLink(b, "up");
    expect(await vmm()).toBe(pid);
  });

  test("a host goes on past its first certificate's end, with the same agent", async () => {
    await until("its end", () => Date.now() > Date.parse(firstCertificate.validTo), 180_000);
    await a.hearth(["restart", "far"]);
    expect(await a.sh("far", "hostname")).toBe("far");
    expect(JSON.parse(await b.hearth(["status", "-o", "json"])).components).toMatchObject([{ restarts: 0 }]);
  });

  test("a joined host's down and up bring its guest back", async () => {
    await a.sh("far", "echo kept >/root/file");
    await b.hearth(["down"]);
    await b.hearth(["up"]);
    await a.until(VirtualMachines, "far", (vm) => isReady(vm) && vm.status?.runs === 3);
    expect(await a.sh("far", "cat /root/file")).toBe("kept");
  });

  test("VMs that name one host port are placed apart, and one is not moved onto the other", async () => {
    const spec = { ports: [{ guest: 22, host: 2222 }], stopGraceSeconds: 0 };
    await boot(a, { first: { ...spec, hostName: "b" } });
    await boot(a, { second: spec });
    await expect(a.hearth(["migrate", "second", "--to", "b"])).rejects.toThrow(
      /port 2222 on 127.0.0.1 is in use by another VM/,
    );
    await remove(a, "first", "second");
  });

  test("deleting a Host takes its rights away, even from a later host of its name", async () => {
    const stolen = join(a.folder, "stolen.kubeconfig");
    await writeFile(stolen, (await readText(agentKubeconfig(c.home))) ?? "");
    await expect(a.hearth(["delete", "host", "c"])).rejects.toThrow(/still has guests or volumes/);
    await a.hearth(["delete", "volume", "data"]);
    await until("the Host to be deleted", () => a.hearth(["delete", "host", "c"]));
    await until("the host to know", async () => (await c.attempt(["status"])).stderr.includes('host "c" was removed'));
    await c.hearth(["down", "--purge"]);
    await joinAs(c, "c", await token());
    await a.until(Hosts, "c", isReady);
    await expect(kubectlAs(stolen, "get", "secrets", "-n", "host-c")).rejects.toThrow(/Forbidden|logged in/);
  });
});
