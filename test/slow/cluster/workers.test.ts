// One Cluster's life, with real kubelets in real guests. Each test goes on from the last.
import { readFile } from "node:fs/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  Clusters,
  Disks,
  Events,
  HostProcesses,
  Networks,
  NodeClaims,
  Rentals,
  Secrets,
  SigningRequests,
  Snapshots,
  VirtualMachines,
} from "../../../src/api/kinds.ts";
import { conditionOf, isDeleting, isReady, keyFor, keyOf } from "../../../src/api/meta.ts";
import { LABELS } from "../../../src/api/names.ts";
import { follow } from "../../../src/client/wait.ts";
import { Nodes, Pods } from "../../../src/manager/controllers/cluster/tenant/kinds.ts";
import { createAuthority, signingRequest } from "../../../src/system/certificates.ts";
import { listFolder } from "../../../src/system/files.ts";
import { isRoot } from "../../../src/system/home.ts";
import {
  namesOf,
  type OpenCluster,
  openCluster,
  PATIENCE_MS,
  service,
  setUpClusters,
  trafficBetween,
  webPod,
  workerTraces,
} from "../../support/clusters.ts";
import { sharedInstallation } from "../../support/suite.ts";
import { until } from "../../support/wait.ts";
import { startWebhook, webhookObjects } from "../../support/webhook.ts";

describe.runIf(isRoot())("a Cluster that rents from its own installation", () => {
  beforeAll(setUpClusters);
  const h = sharedInstallation({ env: { HEARTH_ACCELERATOR: "tcg" } });
  const ended = new AbortController();
  let demo: OpenCluster;
  /** Every worker that there has ever been. */
  const vmUIDs = new Set<string>();

  beforeAll(async () => {
    follow(await h.api(), VirtualMachines, {}, ended.signal).onChange(
      ({ metadata }) => metadata.labels?.[LABELS.warmFor] || vmUIDs.add(metadata.uid),
    );
    demo = await openCluster(h, "demo", { workers: { idleSeconds: 3600, notReadySeconds: 3600 } });
  });
  afterAll(() => {
    ended.abort();
    demo?.link.close();
  });

  /** Has the API server refuse any status of a claim but those for which `expression` holds. */
  function allowStatus(expression: string) {
    const apiVersion = "admissionregistration.k8s.io/v1";
    const metadata = { name: "gate" };
    const resourceRules = [
      { apiGroups: ["*"], apiVersions: ["*"], operations: ["UPDATE"], resources: ["nodeclaims/status"] },
    ];
    return h.apply(
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicy",
        metadata,
        spec: { matchConstraints: { resourceRules }, validations: [{ expression }] },
      },
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicyBinding",
        metadata,
        spec: { policyName: "gate", validationActions: ["Deny"] },
      },
    );
  }

  async function killManager(meanwhile?: () => Promise<unknown>) {
    const pid = await until("a manager", () => h.pidOf("manager"));
    process.kill(pid, "SIGSTOP");
    await Promise.resolve(meanwhile?.()).finally(() => process.kill(pid, "SIGKILL"));
    await until("a new manager", async () => ((await h.pidOf("manager")) ?? pid) !== pid, PATIENCE_MS);
  }

  const warned = async (reason: string) =>
    (await (await h.api()).list(Events)).items.find((event) => event.reason === reason);

  test("it is Ready with no workers, as four unprivileged processes outside the host's network", async () => {
    const { items } = await (await h.api()).list(HostProcesses, { labels: { [LABELS.cluster]: demo.uid } });
    expect(items.map(({ spec }) => spec.exec).sort()).toEqual([
      "etcd",
      "kube-apiserver",
      "kube-controller-manager",
      "kube-scheduler",
    ]);
    for (const { status } of items) {
      expect(await readFile(`/proc/${status.runtime.pid}/status`, "utf8")).toMatch(/^Uid:\t[1-9].*^CapEff:\t0+$/ms);
      expect(await readFile(`/proc/${status.runtime.pid}/net/dev`, "utf8")).toContain("lan0");
    }
    expect(await demo.kubectl(["get", "nodes", "-o", "name"])).toBe("");
    expect(await workerTraces(h)).toEqual([]);
  });

  test("a Job gets one worker and one VM, though the manager is killed in every phase and loses a provider's reply", async () => {
    const upTo = (...phases: string[]) => `object.status.phase in ${JSON.stringify(phases)}`;
    const inPhase = (phase: string) => demo.claim(1, ({ status }) => status?.phase === phase);
    await allowStatus("false");
    // A policy takes a moment to come into force, so a claim of no Cluster shows when it has.
    await until("the gate to close", async () => {
      const api = await h.api();
      const probe = await api.create(NodeClaims, {
        metadata: { name: `none-node${Date.now() % 1e8}`, namespace: "default" },
        spec: { cluster: "none" },
      });
      const refusal = await api.replaceStatus(NodeClaims, { ...probe, status: {} }).catch((error) => error.message);
      await h.hearth(["kubectl", "delete", "nodeclaim", probe.metadata.name, "--wait=false"]);
      return `${refusal}`.includes("gate");
    });
    await demo.kubectl(["create", "job", "hello", "--image", "localhost/busybox", "--", "echo", "hello from a pod"]);
    await demo.claim(1, () => true);
    await killManager(() => allowStatus(upTo("Bidding", "Released")));
    await inPhase("Bidding");
    // Its Rental and VM come to be, and the claim can't note that.
    await killManager(() => allowStatus(`${upTo("Provisioning", "Released")} && !has(object.status.rental)`));
    await until("its VM", () => vmUIDs.size > 0, PATIENCE_MS);
    expect((await inPhase("Provisioning")).status.rental).toBeUndefined();
    await killManager(() => allowStatus(upTo("Provisioning", "Joining")));
    await inPhase("Joining");
    await killManager(() => allowStatus("true"));
    const running = await demo.claim(1);
    await killManager();

    await demo.kubectl(["wait", "job/hello", "--for=condition=Complete", "--timeout=400s"]);
    expect(await demo.kubectl(["logs", "job/hello"])).toBe("hello from a pod\n");
    const { metadata, spec } = await demo.claim(1);
    expect([metadata.uid, metadata.generation, spec]).toEqual([running.metadata.uid, 1, running.spec]);
    expect([await namesOf(h, NodeClaims), vmUIDs.size]).toEqual([["demo-node1"], 1]);
    expect(await demo.kubectl(["get", "nodes", "-o", "name"])).toBe("node/demo-node1\n");
    expect(await demo.kubectl(["get", "secrets", "-n", "kube-system", "-o", "name"])).toBe("");
  });

  test("a claim that is removed by force comes back with the same VM, and a Node with no role is left alone", async () => {
    const api = await h.api();
    const before = await demo.claim(1);
    const csr = {
      request: btoa(await signingRequest("system:node:demo-node77", (await createAuthority("any", 60)).key)),
      usages: ["client auth", "digital signature"],
    };
    await demo.api.create(SigningRequests, {
      metadata: { name: "unclaimed" },
      spec: { ...csr, signerName: "kubernetes.io/kube-apiserver-client-kubelet" },
    });
    await killManager(async () => {
      await api.delete(NodeClaims, before);
      await api.patch(NodeClaims, keyOf(before), { metadata: { finalizers: null } });
      await demo.api.create(Nodes, {
        metadata: { name: "demo-node77" },
        spec: { taints: [{ key: "none", effect: "NoSchedule" }] },
      });
      // The collector has had its chance at the Rental once it has taken something else that the claim owned.
      const ownerReferences = [
        { apiVersion: before.apiVersion, kind: before.kind, name: before.metadata.name, uid: before.metadata.uid },
      ];
      const canary = await api.create(Secrets, { metadata: { name: "canary", namespace: "default", ownerReferences } });
      await until("garbage collection", async () => !(await api.get(Secrets, keyOf(canary))), PATIENCE_MS);
    });
    const after = await demo.claim(1);
    expect(after.metadata.uid).not.toBe(before.metadata.uid);
    expect([after.spec.adoptJoinedNode, after.status.rental, after.status.machine, vmUIDs.size]).toEqual([
      true,
      before.status.rental,
      before.status.machine,
      1,
    ]);

    expect((await until("a warning", () => warned("UnknownNode"))).message).toContain("demo-node77");
    expect(await namesOf(h, NodeClaims)).toEqual(["demo-node1"]);
    expect((await demo.api.get(SigningRequests, keyFor("unclaimed"))).status).toEqual({});
    await demo.kubectl(["delete", "node", "demo-node77"]);
  });

  test("the idle worker goes, and no VM, Rental or vault entry is left", async () => {
    expect(await workerTraces(h)).toContainEqual(expect.stringMatching(/-join$/));
    await demo.edit({ workers: { idleSeconds: 1 } });
    await until("the worker to go", async () => (await workerTraces(h)).length === 0, PATIENCE_MS);
    expect(await demo.kubectl(["get", "nodes", "-o", "name"])).toBe("");
    // Its kubelet's certificate is still good, but registers no Node.
    const asNode = ["create", "-f", "-", "--as=system:node:demo-node1", "--as-group=system:nodes"];
    const node = JSON.stringify({ apiVersion: "v1", kind: "Node", metadata: { name: "demo-node1" } });
    await expect(demo.kubectl(asNode, node)).rejects.toThrow("no NodeClaim has this name");
  });

  test("pods reach each other across nodes, and Services, exec and a webhook work", async () => {
    await demo.edit({ workers: { min: 2, max: 2 } });
    await demo.claim(3, () => true);
    await demo.apply(
      webPod("left", "demo-node2"),
      webPod("right", "demo-node3"),
      service("left", 80),
      service("right", 80),
      ...(await webhookObjects("demo-node3")),
    );
    expect(await trafficBetween(demo, ["left", "right"])).toEqual(["right itself 2000000", "left itself 2000000"]);
    await startWebhook(demo);
    const refused = { kind: "ConfigMap", metadata: { name: "refused", labels: { hook: "yes" } } };
    await until(
      "the pod's refusal",
      () =>
        demo
          .apply(refused)
          .catch(({ message }) => (message.includes("the pod says no") ? message : Promise.reject(message))),
      120_000,
    );
    expect(
      await demo.api.get({ ...Pods, kind: "ConfigMap", plural: "configmaps" }, keyFor("refused", "default")),
    ).toBeUndefined();
  });

  test("workers are forks of one warm Snapshot, and share nothing of an identity", async () => {
    const api = await h.api();
    const [snapshot, ...others] = (await api.list(Snapshots)).items;
    const vms = (await api.list(VirtualMachines)).items;
    const { name } = snapshot.metadata;
    expect([others, ...vms.map(({ spec }) => spec.fromSnapshot)]).toEqual([[], name, name]);
    expect(snapshot.status.source.settings).toMatchObject({ egress: "none" });
    expect(snapshot.status.source.settings.entrypoint.env).toBeUndefined();
    // The Snapshot's lack of egress is not passed on.
    expect(vms.map(({ spec, status }) => spec.egress ?? status.inherited?.egress)).toEqual([undefined, undefined]);

    const files =
      "/etc/machine-id /proc/sys/kernel/random/boot_id /.hearth/settings/host-key /var/lib/kubelet/pki/*-current.pem";
    const sums = await Promise.all(vms.map(({ metadata }) => h.sh(metadata.name, `sha256sum ${files} | cut -c-64`)));
    expect(new Set(sums.flatMap((each) => each.split("\n"))).size).toBe(10);
    const receipts = (await api.list(Rentals)).items.map(({ status }) => JSON.parse(status.receipt.payload));
    expect(receipts.map(({ machine }) => machine.hostKeys)).toEqual(vms.map(({ status }) => status.sshHostKeys));
  });

  test("a worker whose kubelet has died is replaced after the deadline, and its VM is released", async () => {
    const { name } = (await demo.claim(3)).status.rental;
    await h.sh(name, "kill -STOP $(pidof kubelet)");
    await demo.claim(3, ({ status }) => conditionOf(status, "Ready").reason === "NodeNotReady");
    expect(isReady(await h.until(VirtualMachines, name, () => true))).toBe(true);
    await demo.edit({ workers: { notReadySeconds: 2 } });
    await demo.claim(4, ({ status }) => status?.rental);
    await demo.edit({ workers: { notReadySeconds: 3600, min: 0 } });
    expect((await workerTraces(h)).filter((each) => each.includes("node3"))).toEqual([]);
    expect((await warned("NodeNotReady")).message).toBe("its Node was not Ready for 2 s");
  });

  test("a lower max drains workers, but not against a disruption budget", async () => {
    const budget = { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name: "left" } };
    await demo.apply({ ...budget, spec: { minAvailable: 1, selector: { matchLabels: { app: "left" } } } });
    await demo.edit({ workers: { max: 0 } });
    const { status } = await h.until(
      Clusters,
      "demo",
      ({ status }) => conditionOf(status, "Workers")?.reason === "EvictionRefused" && status.workers === 1,
      PATIENCE_MS,
    );
    expect(status.message).toMatch(/^demo-node2 stays for pod default\/left: .*disruption budget/);
    expect((await demo.api.get(Nodes, keyFor("demo-node2"))).spec.unschedulable).toBe(true);
    expect(isDeleting(await demo.api.get(Pods, keyFor("left", "default")))).toBe(false);
    await demo.edit({ workers: { max: 1 } });
    await demo.until(Nodes, "demo-node2", (node) => !node.spec.unschedulable);
  });

  test("deleting it releases every rental before its control plane goes, and leaves nothing", async () => {
    const api = await h.api();
    const rentals = follow(api, Rentals, {}, ended.signal);
    const processes = follow(api, HostProcesses, { labels: { [LABELS.cluster]: true } }, ended.signal);
    await Promise.all([rentals.synced, processes.synced]);
    const versions = { lastRental: 0, firstProcess: 0 };
    rentals.onChange(({ metadata }) => Object.assign(versions, { lastRental: Number(metadata.resourceVersion) }));
    processes.onChange(
      (each) =>
        isDeleting(each) &&
        Object.assign(versions, { firstProcess: versions.firstProcess || Number(each.metadata.resourceVersion) }),
    );
    await h.hearth(["delete", "cluster", "demo"]);
    const left = async () =>
      (
        await Promise.all(
          [NodeClaims, Rentals, VirtualMachines, Secrets, HostProcesses, Disks, Networks, Snapshots].map((kind) =>
            namesOf(h, kind),
          ),
        )
      ).flat();
    await until("the last parts to go", async () => !(await left()).some((name) => name.includes("demo")));
    expect(versions.lastRental).toBeGreaterThan(0);
    expect(versions.firstProcess).toBeGreaterThan(versions.lastRental);
    expect(await listFolder(h.home.sandboxes)).toEqual([]);
  });
});
