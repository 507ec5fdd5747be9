import { VirtualMachines } from "../../../api/kinds.ts";
import { beside, isDeleting, isReady, keyFor, keyOf, keyText, parseKey } from "../../../api/meta.ts";
import { childName, FINALIZERS, LABELS, shortID } from "../../../api/names.ts";
import { isUnclaimed } from "../../../api/pool-members.ts";
import type { Pool } from "../../../api/v1alpha1/pool.ts";
import type { RunningController } from "../../../kube/runtime/controller.ts";
import { startController } from "../../../kube/runtime/controller.ts";
import { monotonicNow } from "../../../kube/runtime/deadline.ts";
import type { ManagerContext } from "../../context.ts";
import { decidePool, type ObservedPool, type PoolAction } from "./decide.ts";
import { byPool, poolOf, retire, startMemberSweep } from "./members.ts";

const LEAST_STARTING = 2;

export function startPoolController(context: ManagerContext): RunningController {
  const { api, clock, hosts, images, pools, snapshots, vms } = context;
  const membersOf = vms.index(byPool);
  /** By each Pool's key: when a claim last took a VM from it while it was full. */
  const claimedAtMs = new Map<string, number>();

  /** A Snapshot or image that is made again under the same name changes it too. One that is merely gone does not. */
  function revisionOf(pool: Pool): string {
    const { spec } = pool.spec.template;
    const source = spec.fromSnapshot ? snapshots.get(beside(pool, spec.fromSnapshot)) : images.get(keyFor(spec.image));
    const ofTemplate = shortID(JSON.stringify([pool.metadata.uid, spec]), 8);
    const stored = pool.status?.revision;
    if (!source && stored?.startsWith(ofTemplate)) return stored;
    return `${ofTemplate}-${shortID(source?.metadata.uid ?? "", 8)}`;
  }

  async function observe(pool: Pool): Promise<ObservedPool> {
    const { workspace, metadata } = pool;
    const cached = membersOf(keyText(keyOf(pool)));
    const scope = { workspace, namespace: metadata.namespace, labels: { [LABELS.pool]: metadata.name } };
    const isLastLook = isDeleting(pool) && cached.length === 0;
    const members = isLastLook ? (await api.list(VirtualMachines, scope)).items.filter(isUnclaimed) : cached;
    // Booting takes a core, and half of them are left to other work.
    const cpus = hosts.list().reduce((sum, host) => sum + (isReady(host) ? (host.status?.capacity?.cpus ?? 0) : 0), 0);
    const claimedAt = claimedAtMs.get(keyText(keyOf(pool)));
    return {
      pool,
      members: members.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)),
      revision: revisionOf(pool),
      mostStarting: Math.max(LEAST_STARTING, Math.floor(cpus / 2)),
      shortForMs: claimedAt === undefined ? undefined : clock.uptimeMs() - claimedAt,
      now: monotonicNow(clock),
    };
  }

  async function act(action: PoolAction, pool: Pool): Promise<unknown> {
    const { name, namespace } = pool.metadata;
    if (action.do === "create") {
      const labels = { [LABELS.pool]: name, [LABELS.revision]: action.revision };
      return api.create(VirtualMachines, {
        workspace: pool.workspace,
        metadata: {
          name: childName(pool, `${action.number}`),
          namespace,
          labels,
          finalizers: [FINALIZERS.virtualMachine],
        },
        spec: pool.spec.template.spec,
      });
    }
    return retire(api, action.vm);
  }

  const controller = startController(context, {
    cache: pools,
    finalizer: FINALIZERS.pool,
    observe,
    decide: decidePool,
    act,
  });
  vms.onChange((vm, previous) => {
    const pool = poolOf(vm) ?? (previous && poolOf(previous));
    if (!pool) return;
    if (!poolOf(vm) && isReady(pools.get(parseKey(pool)))) claimedAtMs.set(pool, clock.uptimeMs());
    controller.enqueue(parseKey(pool));
  });
  pools.onChange((pool, _previous, gone) => gone && claimedAtMs.delete(keyText(keyOf(pool))));
  const madeFrom = pools.index((pool) => {
    const { fromSnapshot, image } = pool.spec.template.spec;
    return [keyText(fromSnapshot ? beside(pool, fromSnapshot) : keyFor(image))];
  });
  for (const sources of [snapshots, images]) {
    sources.onChange((source, previous) => {
      if (previous?.metadata.uid !== source.metadata.uid)
        for (const pool of madeFrom(keyText(keyOf(source)))) controller.enqueue(keyOf(pool));
    });
  }
  startMemberSweep(context);
  return controller;
}
