// Objects of the kinds that are costly to bring about, with their statuses. The manager must be paused.
import { afterAll, beforeAll } from "vitest";
import * as kinds from "../../src/api/kinds.ts";
import { condition, type Kind, type KubeObject } from "../../src/api/meta.ts";
import type { Api } from "../../src/kube/client/api.ts";
import { PATIENCE_MS } from "./browser.ts";
import { SITE } from "./cluster-objects.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

export const JOIN_TOKEN = "abcdef.0123456789abcdef";
const PUBLIC_KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${"x".repeat(43)}`;

export async function declare<T extends KubeObject>(
  api: Api,
  kind: Kind<T>,
  name: string,
  spec: object,
  status: object,
): Promise<T> {
  const namespace = kind.namespaced ? "default" : undefined;
  // A Migration is admitted only with this label.
  const labels = kind.kind === "Migration" ? { "hearth.internal/parent-uid": "none" } : undefined;
  const created = await api.create(kind, { metadata: { name, namespace, labels }, spec } as never);
  const conditions = [condition("Ready", true, "Ready")];
  return api.replaceStatus(kind, { ...created, status: { conditions, observedGeneration: 1, ...status } });
}

/** Pauses the manager for a whole file, so that objects keep the statuses that they are given, and declares one of each. */
export function sharedDeclarations(h: Installation): void {
  let manager: number | undefined;
  beforeAll(async () => {
    const api = await h.api();
    // The manager writes this Event only after the image's status.
    const imported = async () => (await api.list(kinds.Events)).items.some(({ reason }) => reason === "Imported");
    await until("the starter image", imported, PATIENCE_MS);
    manager = await h.pidOf("manager");
    process.kill(manager, "SIGSTOP");
    await declareOneOfEach(api);
  });
  afterAll(async () => {
    if (!manager) return;
    try {
      // A purge would wait a minute for their provider, which does not exist, to release them.
      const api = await h.api();
      for (const claim of (await api.list(kinds.NodeClaims)).items) await api.delete(kinds.NodeClaims, claim);
    } finally {
      process.kill(manager, "SIGKILL");
    }
  });
}

async function declareOneOfEach(api: Api): Promise<void> {
  const join = {
    version: "1.34",
    node: "ci-node1",
    server: "https://192.0.2.1:30000",
    ca: "AAAA",
    token: JOIN_TOKEN,
    pods: SITE.pods,
    subnet: "10.192.1.0/24",
    dns: true,
  };
  const choice = { clusterUID: "ci", vault: "Secrets", provider: "acme", offer: "medium", pricePerHour: 0.04 };
  const joining = { message: "waiting for its Node", conditions: [condition("Ready", false, "Joining")] };
  const cluster = { phase: "Running", endpoint: join.server, site: SITE, workers: 2, readyWorkers: 1 };
  const rental = { clusterUID: "ci", offer: "medium", pricePerHour: 0.04, join };
  const move = { virtualMachine: "db", from: "rack-2", to: "local", live: true, cause: "Drain" };
  const stopped = { phase: "Stopped", conditions: [condition("Ready", false, "Stopped")] };
  await Promise.all([
    declare(
      api,
      kinds.VirtualMachines,
      "db",
      { action: "stop", memory: "2Gi", userData: "#!/bin/sh\n# hunter2" },
      stopped,
    ),
    declare(api, kinds.Clusters, "ci", {}, cluster),
    declare(api, kinds.NodeClaims, "ci-node1", { cluster: "ci" }, { phase: "Running", choice, cost: 1.28 }),
    declare(api, kinds.NodeClaims, "ci-node2", { cluster: "ci" }, { phase: "Joining", choice, ...joining }),
    declare(api, kinds.Offers, "medium", { cpus: 2, memory: "2Gi", pricePerHour: 0.04, count: 4 }, { available: 3 }),
    declare(api, kinds.Rentals, "ci-node1", rental, { phase: "Active", cost: 1.28 }),
    declare(api, kinds.Providers, "acme", { secret: "acme", publicKey: PUBLIC_KEY }, { offers: 2 }),
    declare(api, kinds.Networks, "lan", { bridge: "br0" }, {}),
    declare(api, kinds.Volumes, "data", { size: "20Gi" }, { phase: "Ready", hostName: "local", holder: "db" }),
    declare(
      api,
      kinds.Credentials,
      "laptop",
      { publicKey: PUBLIC_KEY },
      { fingerprints: [`SHA256:${"q7".repeat(21)}`] },
    ),
    declare(api, kinds.Snapshots, "nightly", { virtualMachine: "db" }, { phase: "Ready" }),
    declare(
      api,
      kinds.Catalogs,
      "default",
      {},
      {
        images: [
          { name: "starter", architecture: "x86_64", sizeBytes: 2 ** 25, recommendedMemory: "128Mi", boot: "kit" },
        ],
      },
    ),
    declare(api, kinds.BackupSchedules, "nightly", { repository: "/backups", secret: "backup" }, {}),
    declare(api, kinds.SharedFolders, "cache", { hostName: "local", path: "/srv/cache", namespaces: ["*"] }, {}),
    api.create(kinds.ResourceQuotas, {
      metadata: { name: "limits", namespace: "default" },
      spec: { hard: { cpu: "8" } },
    }),
    declare(api, kinds.Pools, "python", { size: 0 }, { ready: 0 }),
    declare(api, kinds.Migrations, "db-move-1", move, { phase: "Succeeded" }),
  ]);
}
