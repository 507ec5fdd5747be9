import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { Disks, Hosts, MicroVMs, Secrets, VirtualMachines } from "../../src/api/kinds.ts";
import { keyFor } from "../../src/api/meta.ts";
import { EndpointSlices, EXPORT_NAME } from "../../src/api/workspaces.ts";
import { openPath, routeTo } from "../../src/kube/client/agent-streams.ts";
import { pinnedTo } from "../../src/kube/client/pinned.ts";
import { STREAM_TOKEN_HEADER, signStreamToken } from "../../src/protocol/stream-tokens.ts";
import { streamPath } from "../../src/protocol/streams.ts";
import { isRoot } from "../../src/system/home.ts";
import { type Running, succeed } from "../support/command.ts";
import { npmSdk, startGateway } from "../support/e2b.ts";
import { type Caller, type ForeignSite, makeForeignSite } from "../support/foreign-site.ts";
import { HEARTH } from "../support/installation.ts";
import { createWorkspace, FRONT_PROXY, KCP, KCP_ADDRESS, type Kcp, SERVER, startKcp } from "../support/kcp.ts";
import { until } from "../support/wait.ts";

if (!KCP || !isRoot()) console.warn("SKIPPED: the kcp tests need root, and HEARTH_TEST_KCP set to kcp's binary");
else if (!FRONT_PROXY) console.warn("SKIPPED: kcp's second shard. Set HEARTH_TEST_KCP_FRONT_PROXY to kcp-front-proxy.");

const HOST_ADDRESS = "192.0.2.1";
const PORTS = { alice: { loopback: 8080, routable: 8081 }, bob: { loopback: 8090, routable: 8091 } };
const TENANTS = Object.keys(PORTS);
const BOTH_WAYS = [TENANTS, TENANTS.toReversed()];

describe.runIf(KCP && isRoot())("on real kcp", () => {
  let it: ForeignSite;
  let [root, provider, alice, bob] = [] as Caller[];
  let kcp: Kcp;
  let manager: Running;
  const ids: Record<string, string> = {};
  const at = (workspace: string) => `${SERVER}/clusters/root:${workspace}`;
  const named = (name: string) => ({ alice, bob })[name];
  const startManager = async () => {
    manager = await it.serve(["--kubeconfig", it.path("manager.kubeconfig"), "manager"], "leading");
  };
  const web = async (who: Caller) => (await who.api()).get(VirtualMachines, keyFor("web", "default"));
  const runs = async () => (await (await provider.api()).list(MicroVMs)).items;
  const says = (who: Caller, name: string, words: RegExp) =>
    until(`VM ${name} to say ${words}`, async () =>
      words.test(await who.kubectl("get", "vm", name, "-o", "jsonpath={.status.message}")),
    );

  /** With two shards, bob is on the second. */
  const workspace = (name: string) => createWorkspace(it, name, FRONT_PROXY && name === "bob" ? "second" : "root");

  /** A tenant administers its own workspace, and may bind the export once it has the role for that. */
  async function tenant(name: string): Promise<Caller> {
    await (await workspace(name)).kubectl(
      "create",
      "clusterrolebinding",
      name,
      "--clusterrole=cluster-admin",
      `--user=${name}`,
    );
    const own = await it.signIn(name, { token: `${name}-token` }, at(name));
    await until("the right to enter", () => own.kubectl("get", "namespaces"));
    await expect(own.hearth(["bind", "root:hearth"])).rejects.toThrow("ask its provider for the role hearth-tenant");
    await provider.kubectl("create", "clusterrolebinding", name, "--clusterrole=hearth-tenant", `--user=${name}`);
    ids[name] = /id is (\w+)/.exec(await until("the right to bind", () => own.hearth(["bind", "root:hearth"])))[1];
    return own;
  }

  beforeAll(async () => {
    await succeed([...HEARTH, "setup", "--clusters"]);
    it = await makeForeignSite(["alice", "bob"], KCP_ADDRESS, "system:kcp:admin");
    await it.site.island.addAddress(HOST_ADDRESS);
    kcp = await startKcp(it);
    root = await it.signIn("root", { token: "admin-token" }, `${SERVER}/clusters/root`);
    console.log((await succeed([KCP, "--version"])).trim());
  });
  beforeEach(({ onTestFailed }) => onTestFailed(it.printLastWords));
  afterAll(() => it?.destroy());

  test("the provider installs, twice, and runs a manager and a host with their own rights alone", async () => {
    provider = await workspace("hearth");
    await provider.hearth(["install"]);
    await provider.hearth(["apply", "-f", "-"], { input: await provider.hearth(["install", "--print"]) });
    await provider.hearth(["install"]);
    await it.write("manager.kubeconfig", await provider.hearth(["manager", "kubeconfig"]));
    await startManager();
    const token = (await provider.hearth(["host", "token"])).trim();
    await it.site.hearth(["host", "join", token, "--name", "a", "--listen", HOST_ADDRESS], it.home("a"));
  });

  test("two workspaces that bind later each run a VM named web", async () => {
    [alice, bob] = [await tenant("alice"), await tenant("bob")];
    const serve = (word: string) => [
      "--",
      "sh",
      "-c",
      `echo ${word} >/root/index.html; httpd -p 80 -h /root; echo I am ${word} >/dev/console`,
    ];
    for (const name of TENANTS) {
      const { loopback, routable } = PORTS[name];
      const ports = ["-p", `${loopback}:80`, "-p", `${HOST_ADDRESS}:${routable}:80`];
      await named(name).hearth(["run", "web", ...ports, ...serve(name)]);
    }
    for (const name of TENANTS) {
      const who = named(name);
      expect(await who.sh("web", "wget -qO- http://127.0.0.1")).toBe(name);
      expect((await who.hearth(["logs", "web"])).match(/I am \w+/g)).toEqual([`I am ${name}`]);
      console.log(`${name}$ hearth get vm -A\n${await who.kubectl("get", "vm", "-A")}`);
    }
    console.log(`provider$ hearth get mvm -A\n${await provider.kubectl("get", "mvm", "-A")}`);
    expect(new Set((await runs()).map(({ status }) => status.runtime.pid)).size).toBe(2);
  });

  test.each(BOTH_WAYS)("%s sees no VM of %s's, nor the provider's hosts", async (name, other) => {
    const who = named(name);
    expect((await (await who.api()).list(VirtualMachines)).items.map(({ metadata }) => metadata.uid)).toEqual([
      (await web(who)).metadata.uid,
    ]);
    const { endpoints } = (await (await provider.api()).get(EndpointSlices, keyFor(EXPORT_NAME))).status;
    expect(endpoints).toHaveLength(FRONT_PROXY ? 2 : 1);
    const elsewhere = [at(other), at("hearth"), ...endpoints.map(({ url }) => `${url}/clusters/*`)];
    for (const server of elsewhere) {
      const api = await (await it.signIn(`${name}-elsewhere`, { token: `${name}-token` }, server)).api();
      for (const kind of [VirtualMachines, Secrets, Hosts])
        await expect(api.list(kind)).rejects.toMatchObject({ status: 403 });
    }
    for (const kind of ["hosts", "hostprocesses", "microvms", "disks", "machineimages", "networks"])
      await expect(who.kubectl("get", `${kind}.hearth.internal`)).rejects.toThrow(/doesn't have a resource type/);
  });

  test.each(BOTH_WAYS)("%s opens no console of %s's, even with its UID", async (name, other) => {
    const who = named(name);
    const theirs = await web(named(other));
    const mine = await web(who);
    const api = await who.api();
    const secret = await api.get(Secrets, keyFor(mine.status.sshSecret, "default"));
    const agent = {
      ...mine.status.agent,
      address: "127.0.0.1",
      port: await it.site.island.expose(mine.status.agent.port, HOST_ADDRESS),
    };
    const open = (vm, stream) => {
      const path = streamPath(routeTo("virtualmachines", vm, stream));
      return openPath(
        { ...pinnedTo(agent), headers: { [STREAM_TOKEN_HEADER]: signStreamToken(secret, agent.key, path) } },
        agent,
        path,
        true,
      );
    };
    (await open(mine, "console")).destroy();
    for (const stream of ["console", "ssh"]) await expect(open(theirs, stream)).rejects.toThrow(/that this pass opens/);
  });

  test.each(BOTH_WAYS)("%s's guests reach no port of %s's, which the host does", async (name, other) => {
    const who = named(name);
    const { loopback, routable } = PORTS[other];
    const script = "fetch(process.argv[1]).then((answer) => answer.text()).then(console.log)";
    const onLoopback = `http://127.0.0.1:${loopback}`;
    const onHost = `http://${HOST_ADDRESS}:${routable}`;
    for (const url of [onLoopback, onHost])
      expect((await it.site.beginInside([process.execPath, "-e", script, url]).ended).stdout.trim()).toBe(other);
    const tries = (vm: string, ...urls: string[]) =>
      who.sh(vm, `for url in ${urls.join(" ")}; do timeout 5 wget -qO- $url || echo refused; done`);
    const throughGateway = `http://10.0.2.2:${loopback}`;
    expect(await tries("web", throughGateway, onHost)).toBe("refused\nrefused");
    await who.hearth(["run", "open", "--egress", "all"]);
    expect(await tries("open", throughGateway, `http://${HOST_ADDRESS}:${loopback}`)).toBe("refused\nrefused");
    await who.kubectl("delete", "vm", "open");
  });

  test("a tenant can't write what the manager trusts, though it administers its workspace", async () => {
    const api = await bob.api();
    const vm = await web(bob);
    await expect(api.replaceStatus(VirtualMachines, vm)).rejects.toMatchObject({ status: 403 });
    const metadata = { name: "x", labels: { "hearth.internal/parent-uid": "x" } };
    for (const kind of ["Rental", "NodeClaim", "Migration"])
      await expect(bob.apply({ kind, metadata, spec: {} })).rejects.toThrow(/forbidden/);
  });

  test("a Network that lists one workspace's namespace is closed to its namesake", async () => {
    await provider.apply({
      kind: "Network",
      metadata: { name: "lab" },
      spec: { cidr: "10.77.0.0/24", namespaces: ["default", `default.${ids.alice}`] },
    });
    const joiner = { kind: "VirtualMachine", metadata: { name: "joiner" }, spec: { network: "lab" } };
    await Promise.all([alice.apply(joiner), bob.apply(joiner)]);
    await alice.kubectl("wait", "vm/joiner", "--for=condition=Ready", "--timeout=120s");
    await says(bob, "joiner", new RegExp(`does not list default.${ids.bob}`));
    await Promise.all([alice, bob].map((who) => who.kubectl("delete", "vm", "joiner")));
  });

  test("guests outlast the manager, and forks and Events work in a workspace", async () => {
    const pids = async () => (await runs()).map(({ status }) => status.runtime.pid);
    const before = await pids();
    manager.child.kill("SIGKILL");
    await startManager();
    expect(await bob.hearth(["fork", "web"])).toBe("web-1\n");
    expect(await bob.sh("web-1", "cat /root/index.html")).toBe("bob");
    expect(await pids()).toEqual(expect.arrayContaining(before));
    expect(await bob.kubectl("get", "events")).toContain("virtualmachine/web-1");
    expect(await alice.kubectl("get", "events")).not.toContain("web-1");
  });

  test("a Pool is claimed from in a workspace, and serves its gateway", async () => {
    await bob.apply({ kind: "Pool", metadata: { name: "ready" }, spec: { size: 1, template: { spec: {} } } });
    await bob.kubectl("wait", "pool/ready", "--for=condition=Ready", "--timeout=180s");
    expect(await bob.hearth(["run", "job", "--pool", "ready", "--rm", "--", "hostname"])).toBe("job\n");
    const gateway = await startGateway(it.site, ["--kubeconfig", bob.kubeconfig]);
    try {
      const { Sandbox } = await npmSdk();
      for (const template of ["ready", "starter"]) {
        const sandbox = await Sandbox.create(template, gateway.options);
        expect((await sandbox.commands.run("echo served")).stdout).toBe("served\n");
        expect(await sandbox.kill()).toBe(true);
      }
    } finally {
      await gateway.stop();
    }
    await bob.kubectl("delete", "pool", "ready");
  });

  test("a tenant's own quota holds its VMs, and so does the provider's for its workspace", async () => {
    const quota = (metadata: object) => ({
      apiVersion: "v1",
      kind: "ResourceQuota",
      metadata,
      spec: { hard: { cpu: "1" } },
    });
    await bob.apply(quota({ name: "own" }));
    await provider.apply(
      quota({ name: "bobs", namespace: "hearth-system", labels: { "hearth.internal/workspace": ids.bob } }),
    );
    await bob.apply({ kind: "VirtualMachine", metadata: { name: "extra" }, spec: {} });
    await says(bob, "extra", /ResourceQuota "own" allows 1/);
    await bob.kubectl("delete", "quota", "own");
    await says(bob, "extra", /ResourceQuota "bobs" allows 1/);
    await provider.kubectl("delete", "quota", "bobs", "-n", "hearth-system");
    await bob.kubectl("wait", "vm/extra", "--for=condition=Ready", "--timeout=120s");
    await bob.kubectl("delete", "vm", "extra");
  });

  test("a host is not drained while a tenant's guest runs on it", async () => {
    await expect(provider.hearth(["host", "drain", "a", "--timeout", "2"])).rejects.toThrow(
      new RegExp(`default\\.(${ids.alice}|${ids.bob})/web.* is still on the host`),
    );
    await provider.hearth(["host", "uncordon", "a"]);
  });

  describe.runIf(FRONT_PROXY)("while bob's shard is away", () => {
    const bobsObjects = async () =>
      [...(await runs()), ...(await (await provider.api()).list(Disks)).items]
        .filter(({ metadata }) => metadata.annotations?.["hearth.internal/parent"]?.startsWith(ids.bob))
        .map(({ metadata, status }) => [metadata.name, metadata.generation, status.runtime?.pid]);
    let before: unknown[];

    async function aliceWorks() {
      await alice.hearth(["run", "other"]);
      await alice.hearth(["stop", "other"]);
      await alice.kubectl("delete", "vm", "other");
      expect(await bobsObjects()).toEqual(before);
    }

    test("and hangs, the other's VMs start and stop", async () => {
      await until("bob's other VMs to go", async () => (await bobsObjects()).length === 5);
      before = await bobsObjects();
      kcp.second.child.kill("SIGSTOP");
      await until("the manager to notice", () => manager.output.stdout.includes("a shard is away"));
      await aliceWorks();
    });

    test("a new manager leads, counts bob's guests against their host, and touches none", async () => {
      for (const { child, ended } of [kcp.second, manager]) child.kill("SIGKILL") && (await ended);
      await startManager();
      await aliceWorks();
      const usedMiB = (await runs()).reduce((sum, { spec }) => sum + spec.memoryBytes / 2 ** 20, 0);
      await provider.apply({
        kind: "Host",
        metadata: { name: "a" },
        spec: { allocatable: { memory: `${usedMiB}Mi` } },
      });
      await alice.apply({ kind: "VirtualMachine", metadata: { name: "crowded" }, spec: {} });
      await says(alice, "crowded", /has less than 128Mi of memory free/);
      await alice.kubectl("delete", "vm", "crowded");
      await provider.apply({ kind: "Host", metadata: { name: "a" }, spec: {} });
    });

    test("and when it is back, bob's VMs are served again, as they were", async () => {
      await kcp.restartSecond();
      expect(await until("bob's guest", () => bob.sh("web", "cat /root/index.html"), 180_000)).toBe("bob");
      await bob.hearth(["run", "after", "--rm", "--", "true"]);
      await until("that VM to go", async () => (await bobsObjects()).length === before.length);
      expect(await bobsObjects()).toEqual(before);
    });
  });

  test("a workspace has a Cluster of its own, which rents a worker for a Job", async () => {
    await alice.hearth(["cluster", "create", "demo"]);
    const demo = it.as(await it.write("demo.kubeconfig", await alice.hearth(["cluster", "kubeconfig", "demo"])));
    await until("the Job to be admitted", () =>
      demo.kubectl("create", "job", "hello", "--image=localhost/busybox", "--", "echo", "hello"),
    );
    await demo.kubectl("wait", "job/hello", "--for=condition=Complete", "--timeout=400s");
    expect(await alice.kubectl("get", "rentals")).toContain("demo-node1");
    expect(await bob.kubectl("get", "clusters.hearth.internal,rentals", "-A")).toBe("");
    await alice.kubectl("delete", "clusters.hearth.internal", "demo");
  });

  test("deleting a workspace ends its guests and disks, though it has kept its Secrets from hearth, and leaves the other's", async () => {
    const reject = [{ op: "replace", path: "/spec/permissionClaims/0/state", value: "Rejected" }];
    await bob.kubectl("patch", "apibinding", "hearth.internal", "--type=json", "-p", JSON.stringify(reject));
    await bob.apply({ kind: "VirtualMachine", metadata: { name: "late" }, spec: {} });
    await says(bob, "late", /secrets.*forbidden/);
    await bob.hearth(["stop", "web-1"]);
    await root.kubectl("delete", "workspace", "bob", "--timeout=180s");
    const api = await provider.api();
    const left = async () =>
      [...(await runs()), ...(await api.list(Disks)).items].filter(({ metadata }) =>
        metadata.annotations?.["hearth.internal/parent"]?.startsWith(ids.bob),
      );
    await until("bob's runs and disks to go", async () => (await left()).length === 0);
    expect(await alice.sh("web", "cat /root/index.html")).toBe("alice");
  });

  test("a drain waits for a tenant's guest to stop, and names the Volume that it leaves", async () => {
    await alice.kubectl("patch", "vm", "web", "--type=merge", "-p", '{"spec":{"onDrain":"Stop"}}');
    expect(await provider.hearth(["host", "drain", "a"])).toContain(
      `only copy of these Volumes: default.${ids.alice}/web`,
    );
    expect(await runs()).toEqual([]);
  });
});
