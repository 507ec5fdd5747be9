// One application's life in a Cluster, through the loss of its worker and an upgrade. Each test goes on from the last.
import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Clusters, Events, HostProcesses, NodeClaims, Volumes } from "../../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../../src/api/meta.ts";
import { setupControlPlane, setupWorkerImage } from "../../../src/cache/setup.ts";
import { Pods, Services } from "../../../src/manager/controllers/cluster/tenant/kinds.ts";
import { findConda } from "../../../src/programs/conda.ts";
import { listFolder } from "../../../src/system/files.ts";
import { cacheFolder, isRoot } from "../../../src/system/home.ts";
import { writeChart } from "../../support/chart.ts";
import { namesOf, type OpenCluster, openCluster, PATIENCE_MS, setUpClusters } from "../../support/clusters.ts";
import { condaProgram } from "../../support/conda-program.ts";
import { sharedInstallation } from "../../support/suite.ts";
import { until } from "../../support/wait.ts";

if (!findConda()) console.warn("SKIPPED: the test with a real helm needs micromamba, mamba or conda");

describe.runIf(isRoot() && findConda())("an application in a Cluster", () => {
  beforeAll(async () => {
    await setUpClusters();
    await setupControlPlane(cacheFolder(), () => {}, "1.33");
    await setupWorkerImage(cacheFolder(), () => {}, "1.33");
  });
  const h = sharedInstallation({ env: { HEARTH_ACCELERATOR: "tcg" } });
  let shop: OpenCluster;
  let publicPort: number;

  beforeAll(async () => {
    shop = await openCluster(h, "shop", { version: "1.33", dns: undefined, workers: { idleSeconds: 3600 } });
  });
  afterAll(() => shop?.link.close());

  async function inside(...argv: string[]) {
    const { status, stdout, stderr } = await h.beginInside(argv).ended;
    if (status !== 0) throw new Error(stderr);
    return stdout;
  }
  const helm = async (...args: string[]) =>
    inside(
      "env",
      `HOME=${h.folder}`,
      await condaProgram("kubernetes-helm", "helm"),
      "--kubeconfig",
      shop.kubeconfig,
      ...args,
    );
  const field = (object: string, path: string) => shop.kubectl(["get", object, "-o", `jsonpath={${path}}`]);
  const eventSaying = (words: string) =>
    until(words, async () => (await shop.api.list(Events)).items.find(({ message }) => message.includes(words)));
  const claim = (name: string, spec: object) => ({
    kind: "PersistentVolumeClaim",
    metadata: { name },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "32Mi" } }, ...spec },
  });

  /** Waits until the load balancer serves the claim's file, with a line from each of these workers. */
  async function serves(...numbers: number[]) {
    async function read() {
      const socket = await h.island.connect(publicPort);
      socket.setTimeout(20_000, () => socket.destroy()).write("GET / HTTP/1.0\r\n\r\n");
      return (await text(socket)).split("\r\n\r\n")[1].trim().split("\n");
    }
    await until("the application", async () => (await read()).length >= numbers.length, PATIENCE_MS);
    expect(await read()).toEqual(numbers.map((number) => `shop-node${number}`));
  }

  test("a NetworkPolicy is refused, unless the Cluster has an enforcer", async () => {
    const policy = { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "deny" }, spec: {} };
    const attempt = () => shop.kubectl(["create", "--dry-run=server", "-f", "-"], JSON.stringify(policy));
    await expect(attempt()).rejects.toThrow("nothing in this cluster would enforce it");
    await shop.edit({ enforcesNetworkPolicy: true });
    expect(await until("it to be accepted", attempt)).toContain("created");
  });

  test("a helm chart gets its claim, finds its Service by name, and is reached through its load balancer", async () => {
    await helm("install", "notes", await writeChart(join(h.folder, "chart")));
    const { spec, status } = await shop.until(Services, "public", (found) => found.status.loadBalancer.ingress);
    publicPort = spec.ports[0].nodePort;
    expect(status.loadBalancer.ingress).toMatchObject([{ ip: "127.0.0.1", ports: [{ port: publicPort }] }]);
    await serves(1);
    const byName = () => shop.sh("notes-0", "timeout 20 wget -q -O - http://notes:8080/");
    expect(await until("its name server", byName, PATIENCE_MS)).toBe("shop-node1");
    expect(await field("node/shop-node1", ".status.nodeInfo.kubeletVersion")).toMatch(/^v1\.33\./);
  });

  test("the claim grows while it is in use, within its owner's quota", async () => {
    await h.hearth(["kubectl", "create", "quota", "small", "--hard=requests.storage=10Gi"]);
    const resize = (storage: string) =>
      shop.kubectl([
        "patch",
        "pvc",
        "data-notes-0",
        "-p",
        JSON.stringify({ spec: { resources: { requests: { storage } } } }),
      ]);
    await resize("2Gi");
    await eventSaying('ResourceQuota "small" allows 10Gi');
    await resize("256Mi");
    await until(
      "the filesystem to grow",
      async () => {
        // The kubelet looks at a pod's volumes when the pod changes, and else once a minute.
        await shop.kubectl(["annotate", "--overwrite", "pod/notes-0", `nudge=${Date.now()}`]);
        return (await field("pvc/data-notes-0", ".status.capacity.storage")) === "256Mi";
      },
      PATIENCE_MS,
    );
    expect(Number(await shop.sh("notes-0", "df -Pm /data | awk 'END { print $2 }'"))).toBeGreaterThan(200);
    await h.hearth(["kubectl", "delete", "quota", "small"]);
  });

  test("what can't be provided is refused with an Event", async () => {
    const ports = [{ port: 80 }];
    await shop.apply(claim("shared", { accessModes: ["ReadWriteMany"] }), {
      kind: "Service",
      metadata: { name: "narrow" },
      spec: { type: "LoadBalancer", ports, loadBalancerSourceRanges: ["192.0.2.0/24"] },
    });
    await eventSaying("can't be ReadWriteMany");
    await eventSaying("source ranges are not supported");
    expect(await field("service/narrow", ".status.loadBalancer")).toBe("{}");
  });

  test("the data and the address outlast the worker", async () => {
    await h.hearth(["delete", "nodeclaim", "shop-node1"]);
    await serves(1, 2);
  });

  test("an upgrade whose API server does not start is undone", async () => {
    const program = join(h.home.bin, "kube-apiserver");
    await rename(program, `${program}.good`);
    try {
      await writeFile(program, "#!/bin/sh\necho broken >&2; exit 1\n", { mode: 0o755 });
      await expect(h.hearth(["cluster", "upgrade", "shop"])).rejects.toThrow('Cluster "shop" goes on with 1.33');
    } finally {
      await rename(`${program}.good`, program);
    }
    await serves(1, 2);
    expect(await until("the old API server", () => shop.link.version(), PATIENCE_MS)).toBe("1.33");
    await h.until(Clusters, "shop", isReady, PATIENCE_MS);
  });

  test("an upgrade saves the data, and replaces the worker once its disruption budget allows", async () => {
    await shop.kubectl(["create", "poddisruptionbudget", "notes", "--selector=app=notes", "--min-available=1"]);
    await expect(shop.edit({ version: "1.32" })).rejects.toThrow("the next minor one");
    const upgrade = h.begin(["cluster", "upgrade", "shop"]);
    await h.until(
      Clusters,
      "shop",
      ({ status }) => conditionOf(status, "Workers")?.reason === "EvictionRefused",
      PATIENCE_MS,
    );
    expect([await shop.link.version(), isReady(await shop.claim(3))]).toEqual(["1.34", true]);
    await serves(1, 2);
    const disks = await listFolder(h.home.disks);
    expect((await Promise.all(disks.map((id) => listFolder(join(h.home.disks, id))))).flat()).toContain(
      "before-upgrade.db",
    );

    await shop.kubectl(["delete", "poddisruptionbudget", "notes"]);
    expect(await upgrade.ended).toMatchObject({ status: 0, stdout: 'Cluster "shop" runs Kubernetes 1.34.\n' });
    await serves(1, 2, 3);
    expect(await namesOf(h, NodeClaims)).toEqual(["shop-node3"]);
    expect(await field("node/shop-node3", ".status.nodeInfo.kubeletVersion")).toMatch(/^v1\.34\./);
  });

  test("a Volume goes with its claim, and a balancer with its Service", async () => {
    await helm("uninstall", "notes");
    await shop.until(Pods, "notes-0", (pod) => !pod);
    await shop.kubectl(["delete", "pvc", "--all"]);
    await until("the PersistentVolume to go", async () => (await shop.kubectl(["get", "pv", "-o", "name"])) === "");
    const names = [...(await namesOf(h, Volumes)), ...(await namesOf(h, HostProcesses))];
    expect(names.filter((name) => /-(pv|lb)-/.test(name))).toEqual([]);
  });

  test("deleting the Cluster deletes its claims' Volumes, except those that it retains", async () => {
    const policies = ["Delete", "Retain"];
    await shop.apply(
      ...policies.flatMap((reclaimPolicy) => {
        const name = reclaimPolicy.toLowerCase();
        const kind = { apiVersion: "storage.k8s.io/v1", kind: "StorageClass" };
        const storageClass = { ...kind, metadata: { name }, provisioner: "hearth.internal/volume", reclaimPolicy };
        return [storageClass, claim(name, { storageClassName: name })];
      }),
    );
    const noted = async () =>
      (await (await h.api()).list(Volumes)).items.flatMap(
        ({ metadata }) => metadata.annotations?.["hearth.internal/reclaim-policy"] ?? [],
      );
    await until("both Volumes", async () => (await noted()).length === 2);

    await h.hearth(["cluster", "revoke", "shop"]);
    await until("the old kubeconfig to be refused", () =>
      shop.kubectl(["get", "pv"]).then(
        () => false,
        ({ message }) => message.includes("Forbidden"),
      ),
    );
    await writeFile(shop.kubeconfig, await h.hearth(["cluster", "kubeconfig", "shop"]));
    expect(await field("pvc/retain", ".status.phase")).toBe("Bound");

    await h.hearth(["delete", "cluster", "shop"]);
    expect(await noted()).toEqual(["Retain"]);
  });
});
