// The Disk that an image is to be copied from, when its source is a VM or a Volume.

import type { Blocker } from "../../../api/blocker.ts";
import { beside, isReady, type Key, keyFor } from "../../../api/meta.ts";
import { diskName } from "../../../api/names.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";
import { settingsOf } from "../snapshot/settings.ts";
import type { Order } from "./order.ts";

export async function orderFromVM(context: ManagerContext, key: Key): Promise<Order | Blocker> {
  const { api, vms, volumes } = context;
  const vm = await getConfirmed(api, vms, key);
  if (!vm) return { reason: "SourceNotFound", message: `there is no VM "${key.name}" in ${key.namespace}` };
  const root = vm.status?.rootVolume && volumes.get(beside(vm, vm.status.rootVolume.name));
  const { hostName, image } = root?.status ?? {};
  if (!root || !isReady(root) || !hostName) {
    return { reason: "SourceNotReady", message: `VM "${key.name}" has no root disk yet` };
  }
  const recommendedMemory = vm.status?.memory ?? image?.recommendedMemory;
  const egress = (await hasNoEgress(context, vm)) ? "none" : undefined;
  return { hostName, egress, image: { fromDisk: diskName(root), boot: image?.boot, recommendedMemory } };
}

/** The order names no way to boot, since a guest may have written anything over the Volume's image. */
export async function orderFromVolume(context: ManagerContext, key: Key): Promise<Order | Blocker> {
  const volume = await getConfirmed(context.api, context.volumes, key);
  if (!volume) return { reason: "SourceNotFound", message: `there is no Volume "${key.name}" in ${key.namespace}` };
  if (volume.spec.driver !== "local") {
    const message = `Volume "${key.name}" is on shared storage, where another host could write it during the copy; use a local Volume`;
    return { reason: "Unsupported", message };
  }
  const { hostName, image, message = "it has no data yet" } = volume.status ?? {};
  if (!isReady(volume) || !hostName) {
    return { reason: "SourceNotReady", message: `waiting for Volume "${key.name}": ${message}` };
  }
  const egress = (await isClosed(context, volume)) ? "none" : undefined;
  return { hostName, egress, image: { fromDisk: diskName(volume), recommendedMemory: image?.recommendedMemory } };
}

/** Whether a VM that names the Volume has no egress, or the VM that its first content came from had none. */
async function isClosed(context: ManagerContext, volume: Volume): Promise<boolean> {
  const { api, images, snapshots, vms } = context;
  const { image, snapshot } = volume.spec;
  if (image && images.get(keyFor(image))?.status?.egress === "none") return true;
  if (snapshot && snapshots.get(beside(volume, snapshot))?.status?.source?.settings?.egress === "none") return true;
  const { holder, namedBy = [] } = volume.status ?? {};
  for (const name of holder ? [holder, ...namedBy] : namedBy) {
    const vm = await getConfirmed(api, vms, beside(volume, name));
    if (vm && (await hasNoEgress(context, vm))) return true;
  }
  return false;
}

async function hasNoEgress(context: ManagerContext, vm: VirtualMachine): Promise<boolean> {
  return (await settingsOf(context, vm)).egress === "none";
}
