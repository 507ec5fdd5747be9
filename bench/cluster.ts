// A tenant's control plane and its first worker, each beside the same thing started by hand.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Clusters, MicroVMs, NodeClaims, Rentals } from "../src/api/kinds.ts";
import { binding, role } from "../src/api/manifests/rbac.ts";
import { API_VERSION, isReady } from "../src/api/meta.ts";
import { AUTHORITY, INNER_PORTS } from "../src/api/tenancy.ts";
import { etcdProgram } from "../src/install/home/etcd.ts";
import { createPki, type Files } from "../src/manager/controllers/cluster/plane/pki.ts";
import { commandOf, PARTS } from "../src/manager/controllers/cluster/plane/processes.ts";
import { grantToken } from "../src/manager/controllers/cluster/tenant/join.ts";
import { Nodes, Pods } from "../src/manager/controllers/cluster/tenant/kinds.ts";
import { openTenantLink } from "../src/manager/controllers/cluster/tenant/link.ts";
import { removeTree } from "../src/system/files.ts";
import { openCluster, PATIENCE_MS, workerTraces } from "../test/support/clusters.ts";
import { begin, type Running } from "../test/support/command.ts";
import { ip } from "../test/support/fleet-wiring.ts";
import type { Installation } from "../test/support/installation.ts";
import { type Island, makeIsland } from "../test/support/island.ts";
import { until } from "../test/support/wait.ts";
import { copyRun } from "./bare-guest.ts";
import { kubectlApply } from "./kubectl.ts";
import { compare, type Result, ratio, type Side } from "./ratio.ts";
import { pssMiB } from "./usage.ts";
import { watchFor } from "./watch.ts";

const pki = createPki(86_400);
const IDLE_WORKERS = 3;
const SETTLE_MS = 15_000;

async function kill(...processes: Running[]): Promise<void> {
  for (const { child } of processes) child.kill("SIGKILL");
  await Promise.all(processes.map(({ ended }) => ended));
}

/** Starts the four programs at once, with the flags that hearth gives them and certificates that were made before. */
async function startByHand(h: Installation, island: Island, files: Files, address: string) {
  const cwd = join(h.folder, "by-hand");
  await removeTree(cwd);
  await mkdir(cwd);
  for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);
  const server = `https://127.0.0.1:${await island.expose(INNER_PORTS.api)}`;
  const link = openTenantLink({ server, ca: files[AUTHORITY.cert], cert: files["admin.crt"], key: files["admin.key"] });
  const startedAt = performance.now();
  const processes = PARTS.map((part) => {
    const [program, ...args] = commandOf(part, address, 0, (name) => name);
    // By hand, Kubernetes' own approver stands in for hearth's.
    const words = args.filter((word) => !/^--controllers=/.test(word)).map((word) => word.replace("/tmp/flex", "flex"));
    return begin([...island.enter, program === "etcd" ? etcdProgram(h.home) : join(h.home.bin, program), ...words], {
      cwd,
    });
  });
  while (await link.probe().catch(() => true)) await delay(50);
  return { link, takenMs: performance.now() - startedAt, stop: () => kill(...processes).finally(link.close) };
}

export async function benchControlPlane(h: Installation): Promise<Result[]> {
  const manifest = join(h.folder, "cluster.json");
  await writeFile(
    manifest,
    JSON.stringify({
      apiVersion: API_VERSION,
      kind: Clusters.kind,
      metadata: { name: "timed" },
      spec: { egress: "none" },
    }),
  );
  const address = "192.0.2.1";
  const files = await pki.issue(await pki.createAuthority("by-hand"), [address]);

  async function hearth(): Promise<number> {
    const { reached } = await watchFor(await h.api(), Clusters, isReady);
    const startedAt = performance.now();
    await kubectlApply(h, manifest);
    await reached;
    const taken = performance.now() - startedAt;
    await h.hearth(["delete", "cluster", "timed"]);
    return taken;
  }
  async function byHand(): Promise<number> {
    const { takenMs, stop } = await startByHand(h, h.island, files, address);
    await stop();
    return takenMs;
  }
  return compare("Apply to tenant API, over by hand", 11, 1.3, { hearth, "by hand": byHand });
}

export async function benchWorker(h: Installation): Promise<Result[]> {
  const api = await h.api();
  const cluster = await openCluster(h, "timed", { workers: { warm: false } });
  const island = await makeIsland();
  const pod = {
    metadata: { name: "timed", namespace: "default" },
    spec: { terminationGracePeriodSeconds: 0, containers: [{ name: "main", image: "localhost/busybox" }] },
  };

  async function releaseWorkers(): Promise<void> {
    for (const claim of (await api.list(NodeClaims)).items) await api.delete(NodeClaims, claim);
    await until("the workers to go", async () => (await workerTraces(h)).length === 0);
  }

  async function rent(whileRunning?: () => Promise<void>): Promise<number> {
    const { reached } = await watchFor(cluster.api, Nodes, isReady);
    const startedAt = performance.now();
    const created = await cluster.api.create(Pods, pod);
    await reached;
    const taken = performance.now() - startedAt;
    await whileRunning?.();
    await cluster.api.delete(Pods, created);
    await releaseWorkers();
    return taken;
  }

  /** The PSS of each VMM, with several workers that have no pods. */
  async function idleMiB(name: string): Promise<Side> {
    await cluster.edit({ workers: { min: IDLE_WORKERS } });
    await h.until(Clusters, "timed", ({ status }) => status.readyWorkers === IDLE_WORKERS, PATIENCE_MS);
    await delay(SETTLE_MS);
    const samples = await Promise.all((await api.list(MicroVMs)).items.map(({ status }) => pssMiB(status.runtime.pid)));
    await cluster.edit({ workers: { min: 0 } });
    await releaseWorkers();
    return { name, samples };
  }

  // The guest by hand is a real worker's copy. It finds a control plane of the same authority and address on a plain tap.
  const model = {} as { guest: Awaited<ReturnType<typeof copyRun>>; token: string };
  await rent(
    async () =>
      void Object.assign(model, { guest: await copyRun(h), token: (await api.list(Rentals)).items[0].spec.join.token }),
  );
  const { status } = await h.until(Clusters, "timed", isReady);
  const { data } = JSON.parse(await h.hearth(["get", "secret", status.secret, "-o", "json"]));
  const authority = Object.fromEntries(Object.entries(data).map(([name, value]) => [name, atob(value as string)]));
  await ip(island, "tuntap add tap0 mode tap", `address add ${status.ip}/24 dev tap0`, "link set tap0 up");
  const { link, stop } = await startByHand(h, island, await pki.issue(authority, [status.ip]), status.ip);

  async function byHand(): Promise<number> {
    const claim = { metadata: { name: "timed-node1" }, spec: { cluster: "timed" } };
    await grantToken(link, claim, model.token, Date.now());
    const cwd = await model.guest.prepare("worker", "4G");
    const { reached } = await watchFor(link.api, Nodes, isReady);
    const startedAt = performance.now();
    const qemu = begin([...island.enter, ...model.guest.argv("tap,id=net,ifname=tap0,script=no,downscript=no")], {
      cwd,
    });
    const node = await Promise.race([reached, qemu.ended.then(({ stderr }) => new Error(`QEMU ended: ${stderr}`))]);
    const taken = performance.now() - startedAt;
    await kill(qemu);
    if (node instanceof Error) throw node;
    await link.api.delete(Nodes, node);
    return taken;
  }
  try {
    for (const name of [
      "system:node-bootstrapper",
      "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
    ]) {
      await link.apply(
        binding({ kind: "Group", name: "system:bootstrappers" }, role(name, []), { name: `by-hand:${name}` }),
      );
    }
    const booted = await idleMiB("booted");
    await cluster.edit({ workers: { warm: true } });
    const firstMs = await rent();
    const [time] = await compare("Pending pod to Node Ready, over by hand", 5, 0.35, {
      hearth: () => rent(),
      "by hand": byHand,
    });
    return [
      { ...time, detail: `the first worker, which has the warm Snapshot taken, ${Math.round(firstMs)} ms` },
      ratio("An idle worker's PSS, over one that booted", 1, await idleMiB("forked"), booted, "MiB"),
    ];
  } finally {
    cluster.link.close();
    await stop();
    await island.close();
  }
}
