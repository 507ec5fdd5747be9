// Which Disks a backup is to hold, and what a person calls them.

import { neededVolumes } from "../../api/attached-volumes.ts";
import { describeDisk } from "../../api/disk-owner.ts";
import {
  Credentials,
  Disks,
  Hosts,
  Namespaces,
  Networks,
  ResourceQuotas,
  VirtualMachines,
  Volumes,
} from "../../api/kinds.ts";
import { isDeleting, type KubeObject, keyOf, keyText } from "../../api/meta.ts";
import { diskName, hostOf } from "../../api/names.ts";
import type { Disk } from "../../api/v1alpha1/disk.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../api/v1alpha1/volume.ts";
import type { Api } from "../../kube/client/api.ts";
import type { Objects } from "./archive.ts";

export interface Inventory {
  objects: Objects;
  /** Each group is of one VM's Disks, or of a single other one. */
  hosts: { host: Host; groups: Disk[][] }[];
  /** What no host can give. */
  omissions: string[];
}

export async function takeInventory(api: Api): Promise<Inventory> {
  const live = <T extends KubeObject>({ items }: { items: T[] }): T[] => items.filter((item) => !isDeleting(item));
  const objects: Objects = {
    namespaces: live(await api.list(Namespaces)),
    quotas: live(await api.list(ResourceQuotas)),
    networks: live(await api.list(Networks)),
    credentials: live(await api.list(Credentials)),
    // One that is being deleted keeps its data while a VM names it.
    volumes: (await api.list(Volumes)).items,
    vms: live(await api.list(VirtualMachines)),
  };
  const homes = new Map(objects.volumes.map((volume) => [diskName(volume), volume.status?.hostName]));
  const disks = live(await api.list(Disks)).filter((disk) => {
    // A migration's copy is not the Volume's data until the Volume says so.
    const isCopy = (homes.get(disk.metadata.name) ?? hostOf(disk)) !== hostOf(disk);
    return disk.status?.sizeBytes !== undefined && !isCopy;
  });
  const opened = new Set(disks.map(({ metadata }) => metadata.name));
  const unopened = objects.volumes.filter((volume) => {
    const { hostName, sizeBytes } = volume.status ?? {};
    return volume.spec.driver !== "local" && hostName && sizeBytes !== undefined && !opened.has(diskName(volume));
  });
  const hosts = live(await api.list(Hosts));
  const names = new Set(hosts.map(({ metadata }) => metadata.name));
  const machines = machineDisks(objects);
  return {
    objects,
    hosts: hosts.map((host) => ({
      host,
      groups: grouped(
        disks.filter((disk) => hostOf(disk) === host.metadata.name),
        machines,
      ),
    })),
    omissions: [
      ...unopened.map(
        ({ metadata }) => `Volume ${metadata.namespace}/${metadata.name}: no host has it open on Longhorn`,
      ),
      ...disks.filter((disk) => !names.has(hostOf(disk))).map((disk) => `${describeDisk(disk)}: its host is gone`),
    ],
  };
}

/** The Volumes of a VM that exist, its root first. */
export function volumesOf(vm: VirtualMachine, byKey: Map<string, Volume>): Volume[] {
  const names = [vm.status?.rootVolume?.name ?? "", ...neededVolumes(vm)];
  return names.flatMap((name) => byKey.get(keyText({ ...keyOf(vm), name })) ?? []);
}

export function volumesByKey({ volumes }: Objects): Map<string, Volume> {
  return new Map(volumes.map((volume) => [keyText(keyOf(volume)), volume]));
}

function machineDisks(objects: Objects): string[][] {
  const byKey = volumesByKey(objects);
  return objects.vms.map((vm) => volumesOf(vm, byKey).map(diskName));
}

function grouped(disks: Disk[], machines: string[][]): Disk[][] {
  const left = new Map(disks.map((disk) => [disk.metadata.name, disk]));
  const take = (name: string): Disk[] => {
    const disk = left.get(name);
    left.delete(name);
    return disk ? [disk] : [];
  };
  const groups = machines.map((names) => names.flatMap(take)).filter((group) => group.length > 0);
  return [...groups, ...[...left.values()].map((disk) => [disk])];
}
