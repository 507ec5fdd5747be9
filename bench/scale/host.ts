// A host with no guests. It answers with an agent's statuses, through an agent's watches and controller loop.

import { Disks, Hosts, type Lease, Leases, MicroVMs, Secrets } from "../../src/api/kinds.ts";
import { hostAccess } from "../../src/api/manifests/access.ts";
import { beside, condition, isDeleting, isReady, keyFor, keyOf } from "../../src/api/meta.ts";
import { FINALIZERS, hostNamespace, shortID } from "../../src/api/names.ts";
import type { Disk, DiskStatus } from "../../src/api/v1alpha1/disk.ts";
import type { HostStatus } from "../../src/api/v1alpha1/host.ts";
import type { MicroVM, MicroVMStatus } from "../../src/api/v1alpha1/microvm.ts";
import { apply } from "../../src/kube/client/apply.ts";
import type { Transport } from "../../src/kube/client/transport.ts";
import { type Decision, startController } from "../../src/kube/runtime/controller.ts";
import { renewLease } from "../../src/kube/runtime/lease.ts";
import { startPeriodic } from "../../src/kube/runtime/periodic.ts";
import type { Runtime } from "../../src/kube/runtime/runtime.ts";
import { createStore } from "../../src/kube/runtime/store.ts";

const HEARTBEAT_MS = 8000;
const BOOT_MS = 2000;

const act = async (): Promise<void> => {};

function decideDisk(disk: Disk): Decision<DiskStatus, never> {
  if (isDeleting(disk)) return { status: disk.status ?? {}, release: true };
  const content = disk.spec.image?.copyOf?.content;
  const sizeBytes = disk.spec.volume?.sizeBytes ?? content?.sizeBytes;
  return { status: { phase: "Ready", sizeBytes, content, conditions: [condition("Ready", true, "Ready")] } };
}

function decideRun(microVM: MicroVM, hasInputs: boolean, now: number): Decision<MicroVMStatus, never> {
  const before = microVM.status ?? {};
  if (isDeleting(microVM)) return { status: before, release: true };
  if (!hasInputs && !before.bootedAt) return { status: before, transient: true };
  const { bootedAt = new Date(now).toISOString() } = before;
  const leftMs = Date.parse(bootedAt) + BOOT_MS - now;
  const ready =
    leftMs > 0 ? condition("Ready", false, "Booting", "waiting for SSH") : condition("Ready", true, "SSHAnswers");
  const runtime = { pid: 4242, invocationID: shortID(microVM.metadata.uid, 32), accelerator: "tcg" } as const;
  return {
    status: { phase: "Running", message: ready.message, bootedAt, runtime, ip: "10.0.2.15", conditions: [ready] },
    recheckMs: leftMs > 0 ? leftMs : undefined,
  };
}

/** Registers a Host that reports `facts`, and keeps it alive. */
export async function startHost(runtime: Runtime, transport: Transport, name: string, facts: HostStatus) {
  const namespace = hostNamespace(name);
  for (const manifest of hostAccess(name)) await apply(transport, manifest);
  await runtime.api.create(Hosts, { metadata: { name } });

  const key = keyFor(name, namespace);
  let lease: Lease | undefined;
  startPeriodic(runtime, { name: "heartbeat", firstMs: 0, everyMs: HEARTBEAT_MS }, async () => {
    const current = lease ?? (await runtime.api.get(Leases, key));
    lease = undefined;
    lease = await renewLease(runtime, key, current, { holderIdentity: name, leaseDurationSeconds: 40 });
  });

  const store = createStore(runtime);
  const hosts = store.cache(Hosts, { name });
  const microVMs = store.cache(MicroVMs, { namespace });
  const disks = store.cache(Disks, { namespace });
  const secrets = store.cache(Secrets, { namespace });
  await store.synced();

  startController(store, {
    cache: disks,
    finalizer: FINALIZERS.disk,
    observe: async (it) => it,
    decide: decideDisk,
    act,
  });
  const hasInputs = (run: MicroVM): boolean =>
    secrets.get(beside(run, run.spec.secret)) !== undefined &&
    run.spec.disks.every((disk) => isReady(disks.get(beside(run, disk.name))));
  const runs = startController(store, {
    cache: microVMs,
    finalizer: FINALIZERS.microVM,
    observe: async (it) => it,
    decide: (run) => decideRun(run, hasInputs(run), runtime.clock.now()),
    act,
  });
  const needing = microVMs.index(({ spec }) => [spec.secret, ...spec.disks.map((disk) => disk.name)]);
  for (const cache of [disks, secrets]) {
    cache.onChange(({ metadata }) => {
      for (const run of needing(metadata.name)) runs.enqueue(keyOf(run));
    });
  }
  const reporter = startController(store, {
    cache: hosts,
    observe: async () => microVMs.size > 0,
    decide: (inUse) => ({ status: { ...facts, inUse: inUse || undefined } }),
    act,
  });
  microVMs.onChange((_run, previous, gone) => (gone || !previous) && reporter.enqueueAll());
}
