// Keeps etcd from filling up. Old versions of objects are dropped, and at half of its quota new objects are refused.
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { PolicyBindings } from "../../api/kinds.ts";
import { NOT_MANAGER } from "../../api/manifests/access.ts";
import { storeFullPolicy } from "../../api/manifests/guards.ts";
import { keyFor } from "../../api/meta.ts";
import { apply } from "../../kube/client/apply.ts";
import { flagWords } from "../../kube/client/flags.ts";
import { createHttpApi } from "../../kube/client/http-api.ts";
import { loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { createTransport } from "../../kube/client/transport.ts";
import { startPeriodic } from "../../kube/runtime/periodic.ts";
import type { Runtime } from "../../kube/runtime/runtime.ts";
import { messageOf } from "../../system/errors.ts";
import type { Home, HomeConfig } from "../../system/home.ts";
import { GIB, parseBytes, SIZE_PATTERN } from "../../system/quantity.ts";
import { run } from "../../system/run.ts";

const DEFAULT_QUOTA_BYTES = 4 * GIB;
const CHECK_EVERY_MS = 1000;
const RETRY_WHILE_FULL_MS = 15_000;
const REST_FACTOR = 4;
/**
 * Shares of the quota: below the first a store is left alone, and above the second its live objects count as filling
 * it.
 */
const SMALL_SHARE = 1 / 8;
const FULL_SHARE = 1 / 2;

export function storeQuotaBytes(): number {
  const setting = process.env.HEARTH_ETCD_QUOTA;
  if (!setting) return DEFAULT_QUOTA_BYTES;
  if (new RegExp(SIZE_PATTERN).test(setting)) return parseBytes(setting);
  throw new Error(`HEARTH_ETCD_QUOTA must be a size with a unit, such as 8Gi, but is "${setting}"`);
}

export async function storeSizeBytes(home: Home): Promise<number> {
  return (await stat(join(home.etcd, "member/snap/db"))).size;
}

export function etcdctl(home: Home, { ports }: HomeConfig, args: string[]): Promise<string> {
  const flags = flagWords({
    endpoints: `https://127.0.0.1:${ports.etcd}`,
    cacert: "pki/etcd-ca.crt",
    cert: "pki/etcd-client.crt",
    key: "pki/etcd-client.key",
    "command-timeout": "10m",
  });
  return run("etcdctl", [...flags, ...args], { cwd: home.root, endsWithCaller: true });
}

/** Drops every old version, gives the space back, and ends the alarm with which a full etcd refuses all writes. */
export async function compactStore(home: Home, config: HomeConfig): Promise<void> {
  const [{ Status: status }] = JSON.parse(await etcdctl(home, config, ["endpoint", "status", "--write-out=json"]));
  await etcdctl(home, config, ["compact", "--physical", `${status.header.revision}`]).catch((error) => {
    if (!messageOf(error).includes("has been compacted")) throw error;
  });
  await etcdctl(home, config, ["defrag"]);
  await etcdctl(home, config, ["alarm", "disarm"]);
}

/** The upkeep needs neither the API server nor the manager's Lease, since a full store takes both away. */
export function startStoreUpkeep(runtime: Runtime, home: Home, config: HomeConfig): void {
  const quotaBytes = storeQuotaBytes();
  let compactAtBytes = quotaBytes * SMALL_SHARE;
  let retryAtMs = Number.POSITIVE_INFINITY;
  let isRefusing: boolean | undefined;
  let isFull = false;

  startPeriodic(runtime, { name: "store upkeep", firstMs: 0, everyMs: CHECK_EVERY_MS }, async () => {
    const before = await storeSizeBytes(home);
    if (before > compactAtBytes || runtime.clock.uptimeMs() > retryAtMs) {
      const startedAtMs = runtime.clock.uptimeMs();
      await compactStore(home, config);
      const after = await storeSizeBytes(home);
      runtime.log.info({ before, after }, "store compacted");
      const headroom = Math.max(Math.min(after, (quotaBytes - after) / 4), 0);
      compactAtBytes = Math.max(quotaBytes * SMALL_SHARE, after + headroom);
      isFull = after > quotaBytes * FULL_SHARE;
      // etcd answers nothing while it is defragmented, and the deletions that would end this need it.
      const restMs = Math.max(RETRY_WHILE_FULL_MS, REST_FACTOR * (runtime.clock.uptimeMs() - startedAtMs));
      retryAtMs = isFull ? runtime.clock.uptimeMs() + restMs : Number.POSITIVE_INFINITY;
    }
    if (isRefusing === isFull) return;
    await refuseNewObjects(home, isFull);
    isRefusing = isFull;
  });
}

/** Whether the store's live objects have filled it, so that it takes no new ones. */
export async function isRefusingNewObjects(home: Home): Promise<boolean> {
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  const key = keyFor(storeFullPolicy(NOT_MANAGER).binding.metadata.name);
  return (await createHttpApi(transport).get(PolicyBindings, key).finally(transport.close)) !== undefined;
}

async function refuseNewObjects(home: Home, refuse: boolean): Promise<void> {
  const { policy, binding } = storeFullPolicy(NOT_MANAGER);
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  try {
    const api = createHttpApi(transport);
    const existing = await api.get(PolicyBindings, keyFor(binding.metadata.name));
    if (existing && !refuse) await api.delete(PolicyBindings, existing);
    if (refuse) for (const manifest of [policy, binding]) await apply(transport, manifest);
  } finally {
    transport.close();
  }
}
