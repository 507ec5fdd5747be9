// Chooses which of a backup's VMs to make again, and sends their disks to a host.

import { randomBytes } from "node:crypto";
import { diskID } from "../../api/host-names.ts";
import { Credentials, Hosts, Namespaces, Networks, ResourceQuotas, VirtualMachines, Volumes } from "../../api/kinds.ts";
import { beside, isReady, type Kind, type KubeObject, keyOf } from "../../api/meta.ts";
import { ANNOTATIONS, diskName, LABELS } from "../../api/names.ts";
import { givenName, isUnclaimed } from "../../api/pool-members.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../api/v1alpha1/volume.ts";
import type { Session } from "../../client/session.ts";
import { type Api, isApiError } from "../../kube/client/api.ts";
import { imagePath, type RestoreAnswer } from "../../protocol/backup/contents.ts";
import { ByteReader, Damaged, RecordWriter, readJsonRecord, readMessage } from "../../protocol/backup/records.ts";
import type { Progress } from "../../system/progress.ts";
import { callHost } from "./agents.ts";
import { OBJECTS_FILE, type Objects, type Origin, readArchive } from "./archive.ts";
import { volumesByKey, volumesOf } from "./inventory.ts";
import {
  isStandalone,
  type Recreation,
  recreateMachine,
  recreateVolume,
  type SavedMachine,
  withoutOwn,
} from "./recreate.ts";

export interface VmRestore {
  session: Session;
  origin: Origin;
  /** By default the host that each was on, or if that is not Ready, another. */
  host?: string;
  progress: Progress;
  signal: AbortSignal;
}

type Specified = KubeObject & { spec?: unknown };

interface Contents {
  objects: Objects;
  /** The ids of the disks that the backup has. */
  disks: Set<string>;
}

/** Reads all of it, so that nothing is made from one that is damaged. */
function readContents({ origin, progress }: VmRestore): Promise<Contents> {
  return readArchive(origin, async (_manifest, records) => {
    let objects: Objects | undefined;
    const disks = new Set<string>();
    for await (const record of records) {
      const [, , part, id = ""] = record.header.path.split("/");
      if (part === "disks") disks.add(id);
      progress(`Checking the backup (${disks.size} disks)`);
      if (record.header.path === OBJECTS_FILE) objects = await readJsonRecord(record);
    }
    if (!objects) throw new Damaged(`it has no ${OBJECTS_FILE}`);
    return { objects, disks };
  });
}

const hasData = ({ disks }: Contents, volume: Volume): boolean => disks.has(diskID(diskName(volume)));

/** Undefined if the backup lacks any of the VM's disks. A Volume that was never made has no data to lack. */
function savedVolumes(contents: Contents, byKey: Map<string, Volume>, vm: VirtualMachine): Volume[] | undefined {
  const volumes = volumesOf(vm, byKey).filter(({ status }) => status?.hostName && status.sizeBytes !== undefined);
  const hasRoot = volumes[0] !== undefined && volumes[0].metadata.name === vm.status?.rootVolume?.name;
  return hasRoot && volumes.every((volume) => hasData(contents, volume)) ? volumes : undefined;
}

export async function restoreOneVM(restore: VmRestore, name: string, newName: string): Promise<VirtualMachine> {
  const { api, namespace } = restore.session;
  const contents = await readContents(restore);
  const vm = contents.objects.vms.find((each) => each.metadata.namespace === namespace && givenName(each) === name);
  if (!vm) throw new Error(`${restore.origin.name} has no VM "${name}" in namespace ${namespace}`);
  const volumes = savedVolumes(contents, volumesByKey(contents.objects), vm);
  if (!volumes) throw new Error(`${restore.origin.name} lacks the disks of VM "${name}"`);
  if (await api.get(VirtualMachines, beside(vm, newName)))
    throw new Error(`VM "${newName}" exists; choose another name with --as`);
  const [made] = await restoreOnHosts(restore, [{ vm, volumes, name: newName, sharesVolumes: false }], []);
  return made as VirtualMachine;
}

/** Makes every VM and Volume that does not exist, so it can be repeated. Resolves to what it made, and what it could not. */
export async function restoreAllVMs(restore: VmRestore): Promise<{ made: string[]; lacking: string[] }> {
  const { api } = restore.session;
  const contents = await readContents(restore);
  const { objects } = contents;
  const byKey = volumesByKey(objects);
  const nameOf = ({ kind, metadata }: KubeObject): string => `${kind} ${metadata.namespace}/${metadata.name}`;
  const lacking: string[] = [];
  const machines: SavedMachine[] = [];
  // A Pool or a Cluster makes its own.
  for (const vm of objects.vms.filter((each) => !isUnclaimed(each) && !each.metadata.ownerReferences?.length)) {
    if (await api.get(VirtualMachines, keyOf(vm))) continue;
    const volumes = savedVolumes(contents, byKey, vm);
    if (volumes) machines.push({ vm, volumes, name: vm.metadata.name, sharesVolumes: true });
    else lacking.push(nameOf(vm));
  }
  const attached = new Set(machines.flatMap(({ volumes }) => volumes));
  const others: Volume[] = [];
  for (const volume of objects.volumes.filter((each) => isStandalone(each) && !attached.has(each))) {
    if (await api.get(Volumes, keyOf(volume))) continue;
    if (hasData(contents, volume)) others.push(volume);
    else lacking.push(nameOf(volume));
  }
  const made = [...machines.map(({ vm }) => vm), ...others];
  await recreateSurroundings(api, objects, new Set(made.map(({ metadata }) => metadata.namespace)));
  await restoreOnHosts(restore, machines, others);
  return { made: made.map(nameOf), lacking };
}

/** A namespace comes back with its ceiling and quotas, so that its VMs are no more open than they were. */
async function recreateSurroundings(api: Api, objects: Objects, namespaces: Set<string | undefined>): Promise<void> {
  async function ensure(kind: Kind<Specified>, saved: Specified[]): Promise<void> {
    for (const { metadata, spec } of saved) {
      const { name, namespace, labels } = metadata;
      const ceiling = [ANNOTATIONS.maxEgress, ANNOTATIONS.maxAllow].flatMap((key) =>
        metadata.annotations?.[key] ? [[key, metadata.annotations[key]]] : [],
      );
      const draft = {
        metadata: { name, namespace, labels: withoutOwn(labels), annotations: Object.fromEntries(ceiling) },
        spec,
      };
      await api.create(kind, draft).catch((error) => isApiError(error, "AlreadyExists") || Promise.reject(error));
    }
  }
  const isWithin = ({ metadata }: KubeObject): boolean => namespaces.has(metadata.namespace);
  await ensure(
    Namespaces,
    objects.namespaces.filter(({ metadata }) => namespaces.has(metadata.name)),
  );
  await ensure(ResourceQuotas, objects.quotas.filter(isWithin));
  await ensure(Credentials, objects.credentials.filter(isWithin));
  await ensure(
    Networks,
    objects.networks.filter(({ metadata }) => !metadata.labels?.[LABELS.cluster]),
  );
}

async function restoreOnHosts(
  restore: VmRestore,
  machines: SavedMachine[],
  volumes: Volume[],
): Promise<VirtualMachine[]> {
  const made: VirtualMachine[] = [];
  const ready = (await restore.session.api.list(Hosts)).items.filter(isReady);
  const named = (name: string | undefined): Host | undefined => ready.find(({ metadata }) => metadata.name === name);
  if (!(restore.host ? named(restore.host) : ready[0]))
    throw new Error(restore.host ? `there is no host "${restore.host}" that is Ready` : "no host is Ready");
  const hostFor = (volume: Volume | undefined): Host | undefined =>
    named(restore.host ?? volume?.status?.hostName) ?? ready[0];
  for (const host of ready) {
    const ownMachines = machines.filter((machine) => hostFor(machine.volumes[0]) === host);
    const ownVolumes = volumes.filter((volume) => hostFor(volume) === host);
    const all = [...ownMachines.flatMap((machine) => machine.volumes), ...ownVolumes];
    if (all.length === 0) continue;
    await withDisksOn(restore, host, all, async (recreation) => {
      for (const volume of ownVolumes) await recreateVolume(recreation, volume);
      for (const machine of ownMachines) made.push(await recreateMachine(recreation, machine));
    });
  }
  return made;
}

/** The disks get new names, since the host may still have the originals. */
async function withDisksOn(
  restore: VmRestore,
  host: Host,
  volumes: Volume[],
  use: (recreation: Recreation) => Promise<void>,
): Promise<void> {
  const { session, origin, progress, signal } = restore;
  const hostName = host.metadata.name;
  const prefix = `restored-${randomBytes(5).toString("hex")}`;
  const diskOf = (volume: Volume): string => `${prefix}-${diskID(diskName(volume))}`;
  const newIDs = new Map(volumes.map((volume) => [diskID(diskName(volume)), diskID(diskOf(volume))]));
  const images = new Set(
    volumes
      .flatMap(({ status }) => [status?.image?.sha256, status?.image?.parent?.sha256])
      .flatMap((sha256) => (sha256 ? imagePath(sha256) : [])),
  );
  const connection = await callHost(session, host, "restore");
  try {
    const writer = new RecordWriter(connection);
    await readArchive(origin, async (_manifest, records) => {
      for await (const { header, data } of records) {
        const [, , part, id = "", file] = header.path.split("/");
        const path =
          part === "disks" && newIDs.has(id)
            ? `disks/${newIDs.get(id)}/${file}`
            : images.has(header.path) && header.path;
        progress(`Sending the disks to host "${hostName}"`);
        if (path) await writer.add({ ...header, path }, data);
      }
    });
    await writer.end();
    const { failure } = await readMessage<RestoreAnswer>(new ByteReader(connection)).catch(() => ({
      failure: "the connection broke",
    }));
    if (failure) throw new Error(`host "${hostName}" could not take the disks: ${failure}`);
    await use({ api: session.api, hostName, diskOf, progress, signal });
  } finally {
    connection.destroy();
  }
}
