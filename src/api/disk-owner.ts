// What a person calls a Disk: by the object whose data it holds.

import type { KubeObject } from "./meta.ts";
import { machineOf, parentOf } from "./names.ts";
import type { Disk } from "./v1alpha1/disk.ts";

export function describeDisk(disk: Disk): string {
  const { image, snapshot, folder } = disk.spec;
  const vm = machineOf(disk)?.key;
  if (vm) return `the root of VM ${vm.namespace}/${vm.name}`;
  return `${image ? "image" : snapshot ? "Snapshot" : folder ? "Cluster" : "Volume"} ${parentName(disk)}`;
}

export function parentName(child: KubeObject): string {
  const { namespace, name } = parentOf(child)?.key ?? child.metadata;
  return namespace ? `${namespace}/${name}` : name;
}
