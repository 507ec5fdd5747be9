// A Cluster in a fleet whose hosts are drained. Each test goes on from the last.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Clusters, Disks, HostProcesses, Snapshots, VirtualMachines } from "../../../src/api/kinds.ts";
import { isReady } from "../../../src/api/meta.ts";
import { hostOf, LABELS } from "../../../src/api/names.ts";
import { Services } from "../../../src/manager/controllers/cluster/tenant/kinds.ts";
import { isRoot } from "../../../src/system/home.ts";
import { namesOf, type OpenCluster, openCluster, PATIENCE_MS, setUpClusters } from "../../support/clusters.ts";
import { sharedFleet } from "../../support/fleet.ts";
import { until } from "../../support/wait.ts";

describe.runIf(isRoot())("a Cluster whose hosts are drained", () => {
  beforeAll(setUpClusters);
  const fleet = sharedFleet();
  let shop: OpenCluster;
  let publicPort: number;
  let firstEndpoint: string;

  const clusterNow = () =>
    fleet.a.until(Clusters, "shop", (found) => isReady(found) && !found.status.move, PATIENCE_MS);
  const servedAt = (address: string) =>
    until(
      `the load balancer at ${address}`,
      async () => {
        const socket = await fleet.a.island.connect(publicPort, address);
        socket.setTimeout(20_000, () => socket.destroy()).write("GET / HTTP/1.0\r\n\r\n");
        return (await text(socket)).split("\r\n\r\n")[1].trim();
      },
      PATIENCE_MS,
    );
  async function hostsOf(kind) {
    const { items } = await (await fleet.a.api()).list(kind, { labels: { [LABELS.cluster]: shop.uid } });
    return [...new Set(items.filter(({ spec }) => !spec.relay).map(hostOf))];
  }

  beforeAll(async () => {
    await fleet.a.hearth(["kubectl", "patch", "host", "a", "--type=merge", "-p", '{"spec":{"unschedulable":true}}']);
    shop = await openCluster(fleet.a, "shop", { workers: { idleSeconds: 3600, max: 1 } });
    // A restart of the pod would add a line.
    const script = "echo run >>/data/index.html; exec httpd -f -p 80 -h /data";
    const container = {
      name: "web",
      image: "localhost/busybox",
      command: ["sh", "-c", script],
      volumeMounts: [{ name: "data", mountPath: "/data" }],
    };
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    await shop.apply(
      {
        kind: "PersistentVolumeClaim",
        metadata: { name: "data" },
        spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "32Mi" } } },
      },
      { kind: "Pod", metadata: { name: "web", labels: { app: "web" } }, spec: { containers: [container], volumes } },
      {
        kind: "Service",
        metadata: { name: "web" },
        spec: { type: "LoadBalancer", selector: { app: "web" }, ports: [{ port: 80 }] },
      },
    );
    publicPort = (await shop.until(Services, "web", ({ status }) => status.loadBalancer.ingress)).spec.ports[0]
      .nodePort;
    firstEndpoint = (await clusterNow()).status.endpoint;
    expect(await servedAt(fleet.b.address)).toBe("run");
  });
  afterAll(() => shop?.link.close());

  test("a drain moves the control plane with its data, while its pods run on", async () => {
    await shop.kubectl(["create", "configmap", "last-words", "--from-literal=said=before"]);
    const said = await fleet.a.hearth(["host", "drain", "b"]);
    const { status } = await clusterNow();
    expect(status.endpoint).toBe(firstEndpoint.replace(fleet.b.address, fleet.c.address));
    expect(said).toContain(`The control plane of default/shop has moved to "c", at ${status.endpoint}`);
    await until("nothing to be left on b", async () => (await hostsOf(Disks)).join() === "c");
    expect(await hostsOf(HostProcesses)).toEqual(["c"]);
    expect((await (await fleet.a.api()).list(VirtualMachines)).items.map((vm) => vm.status.hostName)).toEqual(["c"]);

    await shop.until(Services, "web", (found) => found.status.loadBalancer.ingress[0].ip === fleet.c.address);
    expect(await servedAt(fleet.c.address)).toBe("run");
  });

  test("the old host relays the old kubeconfig and the load balancer's clients", async () => {
    expect(await readFile(shop.kubeconfig, "utf8")).toContain(firstEndpoint);
    const read = () => shop.kubectl(["get", "configmap", "last-words", "-o", "jsonpath={.data.said}"]);
    expect(await until("the relay", read)).toBe("before");
    expect(await until("the kubelet", () => shop.sh("web", "cat /data/index.html"), PATIENCE_MS)).toBe("run");
    expect(await servedAt(fleet.b.address)).toBe("run");
  });

  test("a new kubeconfig works while the old host is away", async () => {
    const path = join(fleet.a.folder, "new.kubeconfig");
    await writeFile(path, await fleet.a.hearth(["cluster", "kubeconfig", "shop"]));
    await fleet.setLink(fleet.b, "down");
    try {
      expect(await fleet.a.hearth(["kubectl", "--kubeconfig", path, "get", "pods", "-o", "name"])).toBe("pod/web\n");
    } finally {
      await fleet.setLink(fleet.b, "up");
    }
  });

  test("it waits for a host that takes work, and gets its old endpoint there again", async () => {
    await shop.edit({ controlPlane: { hostName: "b" } });
    await fleet.a.until(Clusters, "shop", ({ status }) => status.message?.includes('host "b" is unschedulable'));
    await fleet.a.hearth(["host", "uncordon", "b"]);
    await fleet.a.until(Clusters, "shop", ({ status }) => status.endpoint === firstEndpoint, PATIENCE_MS);
    expect(await until("the kubelet", () => shop.sh("web", "cat /data/index.html"), PATIENCE_MS)).toBe("run");
    expect(await servedAt(fleet.b.address)).toBe("run");
  });

  test("a pinned control plane stays, and deleting the Cluster leaves nothing on any host", async () => {
    await expect(fleet.a.hearth(["host", "drain", "b"])).rejects.toThrow(
      "shop: spec.controlPlane.hostName keeps it there",
    );
    await fleet.a.hearth(["delete", "cluster", "shop"]);
    await until("its parts to go", async () => {
      const names = await Promise.all([HostProcesses, Disks, Snapshots].map((kind) => namesOf(fleet.a, kind)));
      return !names.flat().some((name) => name.startsWith("shop-"));
    });
  });
});
