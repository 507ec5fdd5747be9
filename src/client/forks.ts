// Snapshots, and the VMs that are forked from them.

import { INHERITED_FIELDS } from "../api/inheritance.ts";
import { Snapshots, VirtualMachines } from "../api/kinds.ts";
import { conditionOf, isDeleting, isReady, keyOf } from "../api/meta.ts";
import { ANNOTATIONS } from "../api/names.ts";
import { givenName } from "../api/pool-members.ts";
import type { Snapshot } from "../api/v1alpha1/snapshot.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../api/v1alpha1/virtual-machine.ts";
import { type Api, type Draft, isApiError } from "../kube/client/api.ts";
import { formatBytes } from "../system/quantity.ts";
import { checkOptions, HearthError } from "./errors.ts";
import { keepAlive } from "./keep-alive.ts";
import { given, WAIT_OPTIONS, type WaitOptions, waitUntilReady } from "./lifecycle.ts";
import type { Session } from "./session.ts";
import { sharedOwnership } from "./volumes.ts";
import { waitFor } from "./wait.ts";

export interface ForkOptions extends WaitOptions {
  /** By default 1. */
  count?: number;
  /** Laid over what the forks take from their source. */
  spec?: VirtualMachineSpec;
  labels?: Record<string, string>;
  /** Has the forks deleted soon after this process ends, however it ends. */
  ephemeral?: boolean;
}

export interface Fork {
  object: VirtualMachine;
  /** Stops keeping an ephemeral one alive. */
  release?: () => void;
}

const LONGEST_NAME = 63;

function checkCount(options: ForkOptions): number {
  checkOptions("fork", options, ["count", "spec", "labels", "ephemeral", ...WAIT_OPTIONS]);
  const { count = 1 } = options;
  if (Number.isInteger(count) && count >= 1 && count <= 1000) return count;
  throw new HearthError("InvalidArgument", "count must be a whole number from 1 to 1000");
}

function discarding(api: Api, snapshot: Snapshot): (error: unknown) => Promise<never> {
  return async (error) => {
    await api.delete(Snapshots, snapshot).catch(() => {});
    throw error;
  };
}

/** Resolves once the Snapshot is Ready. If it fails or the caller gives up, it is deleted. */
export async function takeSnapshot(
  api: Api,
  vm: VirtualMachine,
  metadata: Draft<Snapshot>["metadata"],
  { memory, signal, onProgress }: WaitOptions & { memory: boolean },
): Promise<Snapshot> {
  const { name: virtualMachine, namespace } = vm.metadata;
  const created = await api.create(Snapshots, {
    metadata: { ...metadata, namespace },
    spec: { virtualMachine, memory },
  });
  const over = (latest: Snapshot | undefined): boolean => {
    if (!latest || isDeleting(latest))
      throw new HearthError("Deleted", `Snapshot "${created.metadata.name}" was deleted`);
    const hasFailed =
      latest.status?.phase === "Failed" || conditionOf(latest.status, "Ready")?.reason === "SourceNotFound";
    if (hasFailed || isReady(latest)) return true;
    if (latest.status?.message) onProgress?.(latest.status.message);
    return false;
  };
  const snapshot = (await waitFor(api, Snapshots, created, over, signal).catch(discarding(api, created))) as Snapshot;
  if (isReady(snapshot)) return snapshot;
  await api.delete(Snapshots, snapshot);
  await waitFor(api, Snapshots, snapshot, (latest) => !latest, signal);
  throw new HearthError("Failed", `no snapshot was taken: ${snapshot.status?.message}`);
}

/** Forks a VM through a Snapshot that is deleted with the last of the forks. */
export async function forkMachine(session: Session, vm: VirtualMachine, options: ForkOptions): Promise<Fork[]> {
  const { api } = session;
  checkCount(options);
  const metadata = { generateName: `${vm.metadata.name}-`, ownerReferences: sharedOwnership(vm) };
  const snapshot = await takeSnapshot(api, vm, metadata, { ...options, memory: true });
  const { machine, warning } = snapshot.status?.source ?? {};
  if (machine?.onlyForRollback) {
    const fix = "to have that, take a Snapshot and fork it";
    await discarding(
      api,
      snapshot,
    )(new HearthError("Failed", `VM "${givenName(vm)}" was not forked: ${warning}; ${fix}`));
  }
  // A Snapshot keeps the other settings. It outlives its VM, so it does not pass on a lifetime.
  const spec = { ttlSeconds: vm.spec.ttlSeconds, deleteOnStop: vm.spec.deleteOnStop, ...given(options.spec) };
  return forkSnapshot(session, snapshot, givenName(vm), { ...options, spec }, (forks) =>
    api.patch(Snapshots, keyOf(snapshot), {
      metadata: { uid: snapshot.metadata.uid, ownerReferences: forks.flatMap(sharedOwnership) },
    }),
  ).catch(discarding(api, snapshot));
}

/** The forks take the next free names STEM-1, STEM-2 and so on. If one does not become Ready, all are deleted. */
export async function forkSnapshot(
  session: Session,
  snapshot: Snapshot,
  stem: string,
  options: ForkOptions,
  onCreated?: (forks: VirtualMachine[]) => Promise<unknown>,
): Promise<Fork[]> {
  const { api } = session;
  const { labels, ephemeral } = options;
  const count = checkCount(options);
  const { name: fromSnapshot, namespace } = snapshot.metadata;
  const { image, machine, settings } = snapshot.status?.source ?? {};
  const hardware = machine && {
    cpus: machine.cpus,
    memory: formatBytes(machine.memoryBytes),
    display: machine.display,
  };
  // Copying the settings here saves the manager a write. The Network and Credentials are left to the manager, since
  // only it can tell whether they still exist.
  const inherited = {
    ...settings,
    network: undefined,
    credentials: undefined,
    ...(options.spec?.egress && { allow: undefined }),
  };
  const spec = { image, ...inherited, ...hardware, ...given(options.spec), fromSnapshot };
  const annotations = { ...ownFieldsAnnotation(spec), ...(ephemeral && { [ANNOTATIONS.keepAlive]: "0" }) };
  const taken = new Set(
    (await api.list(VirtualMachines, { namespace })).items.flatMap((vm) => [vm.metadata.name, givenName(vm)]),
  );
  const forks: Fork[] = [];
  try {
    for (let number = 1; forks.length < count; number++) {
      const name = `${stem.slice(0, LONGEST_NAME - `-${number}`.length).replace(/\.$/, "")}-${number}`;
      if (taken.has(name)) continue;
      await api.create(VirtualMachines, { metadata: { name, namespace, labels, annotations }, spec }).then(
        (object) => forks.push({ object, release: ephemeral ? keepAlive(session, object) : undefined }),
        (error) => isApiError(error, "AlreadyExists") || Promise.reject(error),
      );
    }
    await onCreated?.(forks.map(({ object }) => object));
    let ready = 0;
    const report = (message: string): void => options.onProgress?.(`${ready} of ${count} forks are Ready; ${message}`);
    return await Promise.all(
      forks.map(async ({ object, release }) => {
        const isReady = waitUntilReady(api, object, { signal: options.signal, onProgress: report });
        return { object: await isReady.finally(() => ready++), release };
      }),
    );
  } catch (error) {
    for (const { release } of forks) release?.();
    await Promise.allSettled(forks.map(({ object }) => api.delete(VirtualMachines, object)));
    throw error;
  }
}

/** The API server fills in defaults, so a fork's creator says in this annotation which fields it set itself. */
export function ownFieldsAnnotation(spec: VirtualMachineSpec): Record<string, string> {
  const own = INHERITED_FIELDS.filter((field) => spec[field] !== undefined);
  return { [ANNOTATIONS.ownFields]: own.join(",") };
}
