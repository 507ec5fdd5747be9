import { Snapshots } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import type { SnapshotSource } from "../../api/v1alpha1/snapshot.ts";
import { connect, type Vm } from "../../client/index.ts";
import { findVm } from "../../client/pools.ts";
import { isApiError } from "../../kube/client/api.ts";
import { anySignal } from "../../system/abort.ts";
import { interruptible } from "../interrupt.ts";
import type { GlobalOptions } from "../usage.ts";
import { waitOn } from "../waiting.ts";

const SNAPSHOT_PREFIX = /^snapshots?\//;

type Options = GlobalOptions & { timeout: number };

export async function snapshotCommand(
  name: string,
  snapshot: string,
  options: Options & { memory: boolean },
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  const isStopped = vm.object.spec.action === "stop" || vm.object.status?.phase === "Stopped";
  const memory = options.memory && !isStopped && !vm.object.status?.run?.folders;
  let source: SnapshotSource | undefined;
  await waitOn(
    snapshot,
    options.timeout,
    async (wait) => {
      source = (await vm.snapshot(snapshot, { ...wait, memory })).status?.source;
    },
    "Snapshot",
  ).catch((error) => {
    throw isApiError(error, "AlreadyExists")
      ? new Error(`Snapshot "${snapshot}" already exists; choose another name, or "hearth delete snapshot ${snapshot}"`)
      : error;
  });
  const why = isStopped
    ? "is stopped, so there was no memory to save"
    : "shares a host's folder, so neither its memory nor that folder was saved";
  if (options.memory && !memory) console.error(`VM "${name}" ${why}.`);
  if (source?.warning) console.error(`Warning: ${source.warning}`);
  const parts = ["root disk", ...(source?.volumes ? ["Volumes"] : []), ...(memory ? ["memory"] : [])];
  const held = new Intl.ListFormat("en-GB").format(parts);
  console.log(`Snapshot "${snapshot}" has the ${held} of VM "${name}". Try: hearth fork snapshot/${snapshot}`);
}

export async function rollbackCommand(name: string, target: string, options: Options): Promise<void> {
  const snapshot = target.replace(SNAPSHOT_PREFIX, "");
  const vm = await (await connect(options)).get(name);
  await waitOn(name, options.timeout, (wait) => vm.rollback(snapshot, wait));
  const state = vm.object.spec.action === "stop" ? ", and stays stopped" : "";
  console.log(`VM "${name}" is back at Snapshot "${snapshot}"${state}.`);
}

/** A bare name is a VM's if there is one, and else a Snapshot's. */
export async function forkCommand(source: string, options: Options & { count: number; ttl?: number }): Promise<void> {
  const hearth = await connect(options);
  const name = source.replace(SNAPSHOT_PREFIX, "");
  const key = keyFor(name, hearth.namespace);
  const isSnapshot =
    name !== source || (!(await findVm(hearth.api, hearth.namespace, name)) && (await hearth.api.get(Snapshots, key)));
  const asked = { count: options.count, spec: options.ttl ? { ttlSeconds: options.ttl } : undefined };
  let forks: Vm[] = [];
  await interruptible(
    (interrupt) =>
      waitOn(
        name,
        options.timeout,
        async ({ signal, onProgress }) => {
          const wait = { onProgress, signal: anySignal(interrupt, signal) };
          forks = await (isSnapshot
            ? hearth.fork(name, { ...asked, ...wait })
            : (await hearth.get(name)).fork({ ...asked, ...wait }));
        },
        "the forks of",
      ),
    "the forks were deleted again",
  );
  const { inherited } = forks[0]?.object.status ?? {};
  if (inherited?.warning) console.error(`Warning: ${inherited.warning}`);
  for (const fork of forks) console.log(fork.name);
}
