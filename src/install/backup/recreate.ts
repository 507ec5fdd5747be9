// Makes VMs again from a backup, as new objects in a running installation. Their disks go to a host, become a Snapshot
// there for a moment, and the VM is a fork of that. Nothing that exists is changed.

import { randomBytes } from "node:crypto";
import { aliasOf, attachedVolumes, nameInGuest } from "../../api/attached-volumes.ts";
import { INHERITED_FIELDS } from "../../api/inheritance.ts";
import { Credentials, Secrets, Snapshots, VirtualMachines, Volumes } from "../../api/kinds.ts";
import { beside, controllerOf, isReady, type Kind, type KubeObject } from "../../api/meta.ts";
import { ANNOTATIONS, LABELS, LONGHORN_SETTINGS } from "../../api/names.ts";
import type { ImageContent } from "../../api/v1alpha1/image-content.ts";
import type { Snapshot, SnapshotSource } from "../../api/v1alpha1/snapshot.ts";
import { inheritedSettings, type VirtualMachine, type VirtualMachineSpec } from "../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../api/v1alpha1/volume.ts";
import { waitFor } from "../../client/wait.ts";
import { type Api, isApiError } from "../../kube/client/api.ts";
import type { Progress } from "../../system/progress.ts";
import { formatBytes, wholeMebibytes } from "../../system/quantity.ts";

/** What a Volume that holds no system has for an image's properties. */
const BLANK: ImageContent = {
  sha256: "0".repeat(64),
  format: "qcow2",
  sizeBytes: 0,
  boot: "kit",
  architecture: "",
  recommendedMemory: "128Mi",
};

type Storage = VirtualMachine["spec"]["root"];

export interface Recreation {
  api: Api;
  hostName: string;
  /** The name under which the host now has a Volume's data. */
  diskOf(volume: Volume): string;
  progress: Progress;
  signal: AbortSignal;
}

/** `volumes` are the VM's root and then its data Volumes. */
export interface SavedMachine {
  vm: VirtualMachine;
  volumes: Volume[];
  name: string;
  /** A Volume that has the name of one of the VM's is attached in its place. Otherwise the VM gets a copy of its own. */
  sharesVolumes: boolean;
}

/** Resolves to the VM, once it has its disks. */
export async function recreateMachine(
  recreation: Recreation,
  { vm, volumes, name, sharesVolumes }: SavedMachine,
): Promise<VirtualMachine> {
  const { api } = recreation;
  const [root, ...rest] = volumes as [Volume, ...Volume[]];
  const data = rest.filter(({ metadata }) => attachedVolumes(vm).includes(metadata.name));
  const egress = vm.spec.egress ?? vm.status?.inherited?.egress;
  const snapshot = await makeSnapshot(recreation, root, {
    volumes: data.map((volume) => ({ name: nameInGuest(volume), disk: recreation.diskOf(volume) })),
    image: vm.spec.image,
    like: { ...BLANK, ...root.status?.image, parent: undefined },
    settings: inheritedSettings.parse({ egress }),
  });
  async function createVM(): Promise<VirtualMachine> {
    const copied: string[] = [];
    for (const volume of data.filter((each) => !aliasOf(each))) {
      const from = { snapshot: snapshot.metadata.name, snapshotVolume: volume.metadata.name };
      if (!(await makeVolume(recreation, volume, from)) && !sharesVolumes) copied.push(volume.metadata.name);
    }
    const attached = vm.spec.volumes?.filter((each) => !copied.includes(each));
    return api.create(VirtualMachines, {
      metadata: {
        name,
        namespace: vm.metadata.namespace,
        labels: withoutOwn(vm.metadata.labels),
        annotations: { [ANNOTATIONS.ownFields]: INHERITED_FIELDS.join(",") },
      },
      spec: { ...(await specOf(api, vm, name)), egress, volumes: attached, fromSnapshot: snapshot.metadata.name },
    });
  }
  const created = await createVM().catch(async (error) => {
    await api.delete(Snapshots, snapshot).catch(() => {});
    throw error;
  });
  // From here on the manager does the rest, and deletes the Snapshot, even if this command is interrupted.
  return untilDone(recreation, VirtualMachines, created, ({ status }) => status?.forked === true);
}

export async function recreateVolume(recreation: Recreation, volume: Volume): Promise<void> {
  const snapshot = await makeSnapshot(recreation, volume, {
    image: "starter",
    like: BLANK,
    settings: inheritedSettings.parse({ egress: "none" }),
  });
  await makeVolume(recreation, volume, { snapshot: snapshot.metadata.name }).finally(() =>
    recreation.api.delete(Snapshots, snapshot),
  );
}

export function isStandalone(volume: Volume): boolean {
  return !controllerOf(volume, VirtualMachines);
}

/** hearth's own labels tie an object to others, which the new one is not. */
export function withoutOwn(labels: Record<string, string> = {}): Record<string, string> {
  const own: string[] = Object.values(LABELS);
  return Object.fromEntries(Object.entries(labels).filter(([label]) => !own.includes(label)));
}

/** What acts once, or would delete or move the new VM, is left out. So are its host ports, if the original may still have them. */
async function specOf(api: Api, vm: VirtualMachine, name: string): Promise<VirtualMachineSpec> {
  const { spec, status } = vm;
  const credentials: string[] = [];
  for (const each of spec.credentials ?? []) if (await api.get(Credentials, beside(vm, each))) credentials.push(each);
  return {
    ...spec,
    action: spec.action === "start" ? "start" : "stop",
    vmm: status?.vmm ?? spec.vmm,
    memory: spec.memory ?? status?.memory,
    credentials,
    ports: name === vm.metadata.name ? spec.ports : spec.ports?.map((port) => ({ ...port, host: undefined })),
    root: await storageFor(api, spec.root),
    disk: undefined,
    hostName: undefined,
    userData: undefined,
    userDataSecret: undefined,
    rollback: undefined,
    ttlSeconds: undefined,
    deleteOnStop: false,
  };
}

/** A disk that was on Longhorn goes there again, unless this installation has no Longhorn. */
async function storageFor(api: Api, { driver, replicas }: Storage): Promise<Storage> {
  return driver === "longhorn" && (await api.get(Secrets, LONGHORN_SETTINGS))
    ? { driver, replicas }
    : { driver: "local" };
}

/** It names a VM that does not exist, so the manager leaves it waiting until it is given its source here. */
async function makeSnapshot(
  recreation: Recreation,
  root: Volume,
  described: Pick<SnapshotSource, "volumes" | "image" | "like" | "settings">,
): Promise<Snapshot> {
  const { api, hostName, diskOf } = recreation;
  const name = `restored-${randomBytes(5).toString("hex")}`;
  const created = await api.create(Snapshots, {
    metadata: { name, namespace: root.metadata.namespace, labels: { [LABELS.fromBackup]: "true" } },
    spec: { virtualMachine: name, memory: false },
  });
  try {
    const waiting = await untilDone(recreation, Snapshots, created, ({ status }) => status !== undefined);
    // It is there only for a moment, and so takes none of the quota.
    const source = { ...described, hostName, disk: diskOf(root), sizeBytes: 0 };
    const given = await api.replaceStatus(Snapshots, { ...waiting, status: { source } });
    return await untilDone(recreation, Snapshots, given, isReady);
  } catch (error) {
    await api.delete(Snapshots, created).catch(() => {});
    throw error;
  }
}

/** Resolves to false if its name is taken. */
async function makeVolume(
  recreation: Recreation,
  saved: Volume,
  from: Pick<Volume["spec"], "snapshot" | "snapshotVolume">,
): Promise<boolean> {
  const { name, namespace, labels } = saved.metadata;
  const created = await recreation.api
    .create(Volumes, {
      metadata: { name, namespace, labels: withoutOwn(labels) },
      spec: {
        size: formatBytes(Math.max(wholeMebibytes(saved.spec.size), saved.status?.sizeBytes ?? 0)),
        format: saved.spec.format,
        ...(await storageFor(recreation.api, saved.spec)),
        ...from,
      },
    })
    .catch((error) => (isApiError(error, "AlreadyExists") ? undefined : Promise.reject(error)));
  if (!created) return false;
  await untilDone(recreation, Volumes, created, isReady).catch(async (error) => {
    await recreation.api.delete(Volumes, created).catch(() => {});
    throw error;
  });
  return true;
}

async function untilDone<T extends KubeObject & { status?: { phase?: string; message?: string } }>(
  { api, progress, signal }: Recreation,
  kind: Kind<T>,
  object: T,
  isDone: (latest: T) => boolean,
): Promise<T> {
  const subject = `${kind.kind} "${object.metadata.name}"`;
  let last = "waiting for the manager";
  const check = (latest: T | undefined): boolean => {
    if (!latest) throw new Error(`${subject} was deleted`);
    last = latest.status?.message ?? last;
    if (isDone(latest)) return true;
    if (latest.status?.phase === "Failed") throw new Error(`${subject} failed: ${last}`);
    progress(`${subject}: ${last}`);
    return false;
  };
  return (await waitFor(api, kind, object, check, signal).catch((error) =>
    Promise.reject(signal.aborted ? new Error(`gave up on ${subject}: ${last}`) : error),
  )) as T;
}
