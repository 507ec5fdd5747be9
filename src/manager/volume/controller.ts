import { Disks, VirtualMachines } from "../../api/kinds.ts";
import { beside, controllerOf, isDeleting, isReady, keyFor, keyOf, keyText } from "../../api/meta.ts";
import { ANNOTATIONS, diskName, FINALIZERS, hostNamespace, parentLink, parentOf } from "../../api/names.ts";
import type { Volume } from "../../api/volume.ts";
import { type RunningController, startController } from "../../kube/controller.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import { usableImage } from "../image/usable.ts";
import { claimOn, setClaim } from "./claim.ts";
import { decideVolume, type SeenVolume, type VolumeAction } from "./decide.ts";
import { ADOPTED } from "./stray-disks.ts";

export function startVolumeController(context: ManagerContext): RunningController {
  const { api, disks, hosts, images, microVMs, volumes, vms } = context;
  const runsOf = microVMs.index((microVM) => [parentOf(microVM)?.uid]);

  /** A root is held for as long as its VM is, so that deleting the Volume alone can't cost the VM its data. */
  async function holderOf(volume: Volume): Promise<string | undefined> {
    const owner = controllerOf(volume, VirtualMachines);
    const vm = owner && (await getConfirmed(api, vms, beside(volume, owner.name)));
    return vm && vm.metadata.uid === owner?.uid && !isDeleting(vm) ? owner.name : undefined;
  }

  async function isAbandoned(volume: Volume): Promise<boolean> {
    const claim = claimOn(volume);
    if (!claim || runsOf(claim.uid).length > 0) return false;
    const key = beside(volume, claim.name);
    return (
      vms.get(key)?.metadata.uid !== claim.uid && (await api.get(VirtualMachines, key))?.metadata.uid !== claim.uid
    );
  }

  function copyingFor({ spec, status }: Volume, hostName: string | undefined): string | undefined {
    const image = images.get(keyFor(spec.image ?? ""));
    if (!image || !hostName || hostName === image.status?.hostName || status?.sizeBytes !== undefined) return undefined;
    const copy = disks.get(keyFor(diskName(image), hostNamespace(hostName)));
    return isReady(copy)
      ? undefined
      : `image "${spec.image}": ${copy?.status?.message ?? `copying it to host "${hostName}"`}`;
  }

  async function observe(volume: Volume): Promise<SeenVolume> {
    const { spec, status } = volume;
    const claim = claimOn(volume);
    const [host, another] = hosts.list();
    const hostName =
      status?.hostName ?? spec.hostName ?? claim?.hostName ?? (another ? undefined : host?.metadata.name);
    const image = status?.image ?? (spec.image ? await usableImage(context, spec.image, volume) : undefined);
    const disk = status?.hostName
      ? await getConfirmed(api, disks, keyFor(diskName(volume), hostNamespace(status.hostName)))
      : undefined;
    const holder = (await holderOf(volume)) ?? claim?.name;
    const hostExists = hosts.get(keyFor(hostName ?? "")) !== undefined;
    const copying = copyingFor(volume, hostName);
    return { volume, hostName, hostExists, image, disk, holder, copying, abandoned: await isAbandoned(volume) };
  }

  function act(action: VolumeAction, volume: Volume): Promise<unknown> {
    if (action.do === "delete") return api.delete(Disks, action.disk);
    if (action.do === "dropClaim") return setClaim(api, volume, undefined);
    if (action.do === "adopt") {
      const metadata = { uid: action.disk.metadata.uid, annotations: { [ADOPTED]: "true" } };
      return api.patch(Disks, keyOf(action.disk), { metadata });
    }
    if (action.do === "resize") {
      const { resourceVersion } = action.disk.metadata;
      return api.patch(Disks, keyOf(action.disk), {
        metadata: { resourceVersion },
        spec: { volume: { sizeBytes: action.sizeBytes } },
      });
    }
    const { labels, annotations } = parentLink(volume);
    const owner = controllerOf(volume, VirtualMachines);
    if (owner) annotations[ANNOTATIONS.virtualMachine] = `${keyText(beside(volume, owner.name))}/${owner.uid}`;
    return api.create(Disks, {
      metadata: {
        name: diskName(volume),
        namespace: hostNamespace(action.hostName),
        labels,
        annotations,
        finalizers: [FINALIZERS.disk],
      },
      spec: { volume: action.volume },
    });
  }

  const controller = startController(context, {
    cache: volumes,
    finalizer: FINALIZERS.volume,
    observe,
    decide: decideVolume,
    act,
  });
  const dependingOn = volumes.index((volume) => [
    controllerOf(volume, VirtualMachines)?.uid,
    claimOn(volume)?.uid,
    volume.status?.hostName ? undefined : "hosts",
    volume.status?.sizeBytes !== undefined ? undefined : `image/${volume.spec.image}`,
  ]);
  const wakeDependents = (thing: string): void => {
    for (const volume of dependingOn(thing)) controller.wake(keyOf(volume));
  };
  vms.onChange((vm, _previous, gone) => (gone || isDeleting(vm)) && wakeDependents(vm.metadata.uid));
  microVMs.onChange((microVM, _previous, gone) => gone && wakeDependents(parentOf(microVM)?.uid ?? ""));
  hosts.onChange(() => wakeDependents("hosts"));
  images.onChange((image) => wakeDependents(`image/${image.metadata.name}`));
  disks.onChange((disk) => {
    const parent = parentOf(disk);
    if (parent && disk.spec.volume) controller.wake(parent.key);
    if (parent && disk.spec.image?.copyOf) wakeDependents(`image/${parent.key.name}`);
  });
  return controller;
}
