import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { Disks, Hosts, Leases, MicroVMs, Secrets, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { MANAGERS } from "../../src/api/manifests/access-external.ts";
import { SECRET_BINDINGS, secretBinding } from "../../src/api/manifests/secret-access.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { requestIdentity } from "../../src/enrollment/request.ts";
import { openPath, routeTo } from "../../src/kube/client/agent-streams.ts";
import type { Api } from "../../src/kube/client/api.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { pinnedTo } from "../../src/kube/client/pinned.ts";
import { peerPath } from "../../src/protocol/peers.ts";
import { STREAM_TOKEN_HEADER, signStreamToken, streamTokenKeyOf } from "../../src/protocol/stream-tokens.ts";
import { streamPath } from "../../src/protocol/streams.ts";
import { createAuthority, issue } from "../../src/system/certificates.ts";
import { agentKubeconfig, homeAt, isRoot, joinKey } from "../../src/system/home.ts";
import type { Running } from "../support/command.ts";
import { startKubernetes } from "../support/foreign-kubernetes.ts";
import { type Caller, type ForeignSite, makeForeignSite } from "../support/foreign-site.ts";
import { until } from "../support/wait.ts";

if (!isRoot()) console.warn("SKIPPED: the tests on an existing cluster need root, to mount a pod's service account");

describe.runIf(isRoot())("on a Kubernetes cluster that hearth did not start", () => {
  let it: ForeignSite;
  let admin: Caller;
  let alice: Caller;
  let api: Api;
  let agent: Running;
  const managers: Running[] = [];
  const vm = (name: string) => api.get(VirtualMachines, keyFor(name, "default"));
  const vmmPids = async () => (await api.list(MicroVMs)).items.map(({ status }) => status?.runtime?.pid);
  const leader = async () => {
    const holder = (await api.get(Leases, keyFor("hearth-manager", "hearth-system")))?.spec.holderIdentity;
    return managers.find(({ output }) => holder && output.stdout.includes(holder));
  };
  const hostIsReady = (name: string) =>
    until(`host ${name}`, async () => isReady(await api.get(Hosts, keyFor(name))), 120_000);
  const standFor = async (args: string[], options?, wrapper?) =>
    void managers.push(await it.serve([...args, "manager"], "standing for election", options, wrapper));
  const startAgent = async (...flags: string[]) => {
    agent = await it.serve([...flags, "agent", "--name", "a"], "", it.home("a"));
    await until("the agent", () => it.site.hearth(["status"], it.home("a")), 120_000);
  };

  beforeAll(async () => {
    it = await makeForeignSite(["alice", "hearth:manager"]);
    admin = await startKubernetes(it);
    alice = await it.signIn("alice", { token: "alice-token" });
    api = await admin.api();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(it.printLastWords));
  afterAll(() => it?.destroy());

  test("the printed manifests apply in one go, and installing over them is safe to repeat", async () => {
    await expect(admin.hearth(["manager"])).rejects.toThrow(/not installed.*hearth install/);
    await expect(admin.hearth(["host", "token"])).rejects.toThrow(/not installed.*hearth install/);
    await expect(admin.hearth(["run", "early"])).rejects.toThrow(/does not serve that kind; run "hearth install"/);
    await admin.hearth(["apply", "-f", "-"], { input: await it.site.hearth(["install", "--print"]) });
    await expect(alice.hearth(["install"])).rejects.toThrow(/forbidden/);
    await admin.hearth(["install"]);
    const versions = () =>
      admin.kubectl("get", "crd,clusterrole,validatingadmissionpolicy", "-o", "jsonpath={..generation}");
    const before = await versions();
    await admin.hearth(["install"]);
    expect(await versions()).toBe(before);
  });

  test("an older release refuses to install over a newer one", async () => {
    const { version } = JSON.parse(await readFile("package.json", "utf8"));
    const mark = (release) =>
      admin.kubectl("annotate", "--overwrite", "ns/hearth-system", `hearth.internal/release=${release}`);
    await mark("10.0.0");
    await expect(admin.hearth(["install"])).rejects.toThrow(/hearth 10.0.0 has run this control plane.*upgrade hearth/);
    await mark(version);
  });

  test("a guest boots, with managers on a token and a plugin, and an agent on a certificate", async () => {
    // A host that is listed first and never comes must hold up nothing.
    await admin.hearth(["host", "add", "0-late"]);
    await standFor([
      "--kubeconfig",
      await it.write("manager.kubeconfig", await admin.hearth(["manager", "kubeconfig"])),
    ]);
    await it.write("plugin", `#!/bin/sh\necho '{"status":{"token":"'$1'"}}'\n`, 0o700);
    const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "./plugin", args: ["hearth:manager-token"] };
    await standFor(["--kubeconfig", (await it.signIn("plugin", { exec })).kubeconfig]);
    const own = await it.certified("agent-a", "hearth:host:a");
    await expect(own.hearth(["agent", "--name", "a"], it.home("a"))).rejects.toThrow(/hearth host add a/);
    await admin.hearth(["host", "add", "a"]);
    await startAgent("--kubeconfig", own.kubeconfig);
    await admin.kubectl("create", "rolebinding", "alice", "--clusterrole=hearth-user", "--user=alice");

    expect(await alice.hearth(["run", "web", "--", "sh", "-c", "echo kept >/root/file; uname"])).toBe("Linux\n");
    expect(await alice.hearth(["logs", "web"])).toContain("hearth: ready");
  });

  test("a Host has one agent, and a home one too", async () => {
    const again = (home: string) => admin.hearth(["agent", "--name", "a"], it.home(home));
    await expect(again("other")).rejects.toThrow(/another machine or home is host "a"/);
    await expect(again("a")).rejects.toThrow(/already runs/);
    await expect(it.site.hearth(["up"], it.home("a"))).rejects.toThrow(/already runs/);
  });

  test("the guest runs on and answers while the leading manager and the agent are killed, and the other manager takes over", async () => {
    const pids = await vmmPids();
    const first = await leader();
    first.child.kill("SIGKILL");
    expect(await alice.sh("web", "cat /root/file")).toBe("kept");
    agent.child.kill("SIGKILL");
    await agent.ended;
    await startAgent();
    expect(await alice.hearth(["run", "job", "--rm", "--", "uname"])).toBe("Linux\n");
    expect(await leader()).toBe(managers.find((each) => each !== first));
    expect(await vmmPids()).toEqual(pids);
  });

  test("a manager that wakes from a pause, after one in a pod has taken over, changes nothing", async () => {
    const token = await it.write(
      "token",
      await admin.kubectl("create", "token", "-n", "hearth-system", "hearth-manager"),
    );
    const mount =
      'd=/var/run/secrets/kubernetes.io/serviceaccount; mount -t tmpfs pod /var/run && mkdir -p $d && cp "$0" $d/token && cp "$1" $d/ca.crt && shift && exec "$@"';
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: "6443" };
    await standFor([], { env }, ["unshare", "--mount", "sh", "-c", mount, token, it.path("serving.crt")]);
    const paused = await leader();
    paused.child.kill("SIGSTOP");
    // What the paused one remembers is wrong by the time it wakes: it has never heard of this run.
    await alice.hearth(["restart", "web"]);
    expect(await leader()).toBe(managers.at(-1));
    const state = async () =>
      (await Promise.all([VirtualMachines, Volumes, MicroVMs, Disks].map((kind) => api.list(kind)))).flatMap(
        ({ items }) => items.map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`),
      );
    const renewals = async (count: number) => {
      const seen = new Set();
      const lease = () => api.get(Leases, keyFor("hearth-manager", "hearth-system"));
      await until("the leader's renewals", async () => seen.add((await lease()).spec.renewTime).size > count);
    };
    await renewals(1);
    const before = await state();
    paused.child.kill("SIGCONT");
    await renewals(3);
    expect([await state(), await leader(), paused.child.exitCode]).toEqual([before, managers.at(-1), null]);
    expect(await alice.sh("web", "cat /root/file")).toBe("kept");
  });

  test("a host joins with a token, takes a running guest, and can renew its credential", async () => {
    const token = (await admin.hearth(["host", "token"])).trim();
    const join = (name: string, word = token) =>
      it.site.hearth(["host", "join", word, "--name", name, "--listen", "127.0.0.1"], it.home("b"));
    await expect(join("b", token.slice(0, -30))).rejects.toThrow(/not a whole join token/);
    await expect(join("a")).rejects.toThrow(/already a host "a"/);
    await join("b");
    await hostIsReady("b");
    const bootID = await alice.sh("web", "cat /proc/sys/kernel/random/boot_id");
    await alice.hearth(["migrate", "web", "--to", "b"]);
    expect(await alice.sh("web", "cat /proc/sys/kernel/random/boot_id")).toBe(bootID);
    expect(await admin.hearth(["logs", "-n", "host-b", "process/hearth-agent"])).toContain('"name":"agent"');

    const home = homeAt(it.path("home-b"));
    const asB = await it.as(agentKubeconfig(home)).api();
    const key = await readFile(joinKey(home), "utf8");
    const renewed = await it.signIn("renewed", await requestIdentity(asB, "b", key, true));
    expect(await renewed.kubectl("get", "mvm", "-n", "host-b")).toContain("web-");
    await expect(requestIdentity(asB, "a", key, true)).rejects.toThrow(/may not have the credential/);
  });

  test("the manager backs every host up, and a VM and a host come back from that", async () => {
    const repo = ["--repo", it.path("repo")];
    const password = { RESTIC_PASSWORD: "word" };
    const options = { env: password };
    const lacking = await admin.hearth(["backup", ...repo], options).catch((error) => error.message);
    expect(lacking).toContain('host "0-late" has not reported yet');
    await admin.kubectl("delete", "host", "0-late");
    await expect(alice.hearth(["backup", it.path("hers")])).rejects.toThrow(/forbidden/);
    await admin.hearth(["backup", ...repo, "--every", "1h"], options);
    await admin.kubectl("wait", "backupschedule/default", "--for=condition=Ready", "--timeout=170s");
    await admin.kubectl("delete", "backupschedule", "default");

    await admin.hearth(["restore", ...repo, "--vm", "web", "--as", "twin", "--host", "a"], options);
    expect(await alice.sh("twin", "cat /root/file")).toBe("kept");
    await alice.kubectl("delete", "vm", "twin");

    const onB = { env: { ...it.home("b").env, ...password } };
    const { runs } = (await vm("web")).status;
    await it.site.hearth(["down", "--purge"], onB);
    await it.site.hearth(["restore", ...repo, "--host", "b"], onB);
    await until("its next run", async () => isReady(await vm("web")) && (await vm("web")).status.runs > runs, 180_000);
    expect(await alice.sh("web", "cat /root/file")).toBe("kept");
  });

  test("the manager and an agent have no more rights than they need", async () => {
    const manager = it.as(it.path("manager.kubeconfig"));
    const b = it.as(agentKubeconfig(homeAt(it.path("home-b"))));
    const create = (who, object) => who.hearth(["kubectl", "create", "-f", "-"], { input: JSON.stringify(object) });
    const metadata = {
      name: "stolen",
      namespace: "kube-system",
      labels: { "hearth.internal/parent-uid": "x" },
      annotations: { "kubernetes.io/service-account.name": "default" },
    };
    const secret = { apiVersion: "v1", kind: "Secret", type: "kubernetes.io/service-account-token", metadata };
    await expect(create(manager, secret)).rejects.toThrow(/forbidden/);
    await expect(create(manager, { ...secret, metadata: { ...metadata, namespace: "default" } })).rejects.toThrow(
      /only its own Secrets/,
    );
    for (const scope of [["-A"], ["-n", "kube-system"]])
      await expect(manager.kubectl("get", "secrets", ...scope)).rejects.toThrow(/forbidden/);
    for (const name of Object.values(SECRET_BINDINGS)) {
      await expect(create(manager, secretBinding(MANAGERS, name, "kube-system"))).rejects.toThrow(/denied/);
    }
    const pretext = {
      apiVersion: VirtualMachines.apiVersion,
      kind: VirtualMachines.kind,
      metadata: { name: "x", namespace: "kube-system" },
    };
    await expect(create(manager, pretext)).rejects.toThrow(/only in namespaces that use hearth/);
    await admin.kubectl("create", "secret", "generic", "theirs");
    await expect(manager.kubectl("delete", "secret", "theirs")).rejects.toThrow(/only its own Secrets/);
    await expect(manager.kubectl("create", "ns", "mine")).rejects.toThrow(/only hosts' namespaces/);
    const bind = (role, namespace) =>
      manager.kubectl("create", "rolebinding", "x", `--clusterrole=${role}`, "--user=x", "-n", namespace);
    await expect(bind("hearth-agent", "kube-system")).rejects.toThrow(/only agents' bindings/);
    await expect(bind("cluster-admin", "host-a")).rejects.toThrow(/only agents' bindings|not currently held/);
    await expect(manager.kubectl("get", "pods")).rejects.toThrow(/forbidden/);

    for (const namespace of ["default", "host-a"])
      await expect(b.kubectl("get", "secrets", "-n", namespace)).rejects.toThrow(/forbidden/);
    const asB = await b.api();
    await expect(asB.replaceStatus(Hosts, await api.get(Hosts, keyFor("a")))).rejects.toThrow(/only on its own Host/);
    const [run] = (await asB.list(MicroVMs, { namespace: "host-b" })).items;
    await expect(b.kubectl("label", "mvm", run.metadata.name, "-n", "host-b", "a=b")).rejects.toThrow(
      /only its finalizers/,
    );
  });

  test("the manager has a namespace's Secrets while that has a VM, and the namespace can be deleted", async () => {
    const manager = it.as(it.path("manager.kubeconfig"));
    const mayRead = (namespace: string) =>
      manager.kubectl("get", "secrets", "-n", namespace).then(
        () => true,
        () => false,
      );
    for (const namespace of ["brief", "doomed"]) {
      await admin.kubectl("create", "namespace", namespace);
      expect(await mayRead(namespace)).toBe(false);
      await admin.hearth(["run", "job", "-n", namespace]);
    }
    await admin.kubectl("delete", "vm", "job", "-n", "brief");
    await until("the right to go", async () => !(await mayRead("brief")));
    await admin.kubectl("delete", "namespace", "doomed", "--timeout=180s");
  });

  test("a stream opens only to a pass for that VM, path and host, and only to a host that has its key", async () => {
    await alice.sh("web", "echo marked >/dev/console");
    const web = await vm("web");
    const agentOfWeb = { ...web.status.agent, port: await it.site.island.expose(web.status.agent.port) };
    const [logs, exported] = ["logs", "export"].map((stream) => streamPath(routeTo("virtualmachines", web, stream)));
    const secret = await api.get(Secrets, keyFor(web.status.sshSecret, "default"));
    const open = (pass?: string, to = agentOfWeb) =>
      openPath({ ...pinnedTo(to), headers: pass && { [STREAM_TOKEN_HEADER]: pass } }, to, logs, false);
    const good = signStreamToken(secret, agentOfWeb.key, logs);
    await until("the log", async () => (await text(await open(good))).includes("marked"));
    await expect(open()).rejects.toThrow(/needs a pass/);
    const keyOfA = (await api.get(Hosts, keyFor("a"))).status.streamKey;
    const other = { ...secret, data: { "client-key": randomBytes(32).toString("base64") } };
    for (const pass of [
      signStreamToken(other, agentOfWeb.key, logs),
      signStreamToken(secret, keyOfA, logs),
      signStreamToken(secret, agentOfWeb.key, exported),
      "x",
    ])
      await expect(open(pass)).rejects.toThrow(/that this pass opens/);
    await expect(open(good, { ...agentOfWeb, key: keyOfA })).rejects.toThrow(/does not have that host's key/);
    const pretender = await issue(await createAuthority("x", 600), {
      name: "hearth:host:a",
      client: true,
      seconds: 600,
    });
    const image = peerPath({ what: "images", name: "0".repeat(64) });
    await expect(openPath(pinnedTo(agentOfWeb, pretender), agentOfWeb, image, false)).rejects.toThrow(
      /needs a host's key/,
    );
  });

  test("deleting a VM's Secret ends the passes that it made", async () => {
    const { status } = await vm("web");
    const key = keyFor(status.sshSecret, "default");
    const passKeys = async () =>
      (await api.list(Disks)).items.map(({ metadata }) => metadata.annotations?.["hearth.internal/pass-key"]);
    const old = streamTokenKeyOf(await api.get(Secrets, key));
    expect(await passKeys()).toContain(old);
    await admin.kubectl("delete", "secret", key.name);
    await alice.hearth(["restart", "web"]);
    expect(await passKeys()).not.toContain(old);
    expect(await alice.sh("web", "cat /root/file")).toBe("kept");
  });

  test("a stopped VM's log opens, and a host that was removed is locked out and leaves nothing", async () => {
    await alice.hearth(["stop", "web"]);
    expect(await alice.hearth(["logs", "web"])).toContain("hearth: poweroff");
    await alice.kubectl("delete", "vm", "web");
    const { token } = await loadKubeconfig(agentKubeconfig(homeAt(it.path("home-b"))));
    const removed = await it.signIn("removed", { token });
    await until("host b to be unused", async () => !(await api.get(Hosts, keyFor("b"))).status.inUse);
    await it.site.hearth(["down", "--purge"], it.home("b"));
    await admin.kubectl("delete", "host", "b");
    await admin.kubectl("delete", "namespace", "host-b", "--timeout=180s");
    await until(
      "its token to end",
      () =>
        removed.kubectl("get", "hosts").then(
          () => false,
          (error) => /logged in/.test(error.message),
        ),
      120_000,
    );
  });
});
