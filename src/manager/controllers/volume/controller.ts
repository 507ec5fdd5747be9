import { migrationUnderWay } from "../../../api/active-migration.ts";
import { aliasOf, neededVolumes } from "../../../api/attached-volumes.ts";
import { isRestored, isUnreachable } from "../../../api/health.ts";
import { Disks, VirtualMachines } from "../../../api/kinds.ts";
import { beside, controllerOf, isDeleting, keyOf, keyText } from "../../../api/meta.ts";
import { ANNOTATIONS, diskName, FINALIZERS, hostNamespace, hostOf, parentLink, parentOf } from "../../../api/names.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import type { ManagerContext } from "../../context.ts";
import { ADOPTED } from "./adoption.ts";
import { claimOn, setClaim } from "./claim.ts";
import { decideVolume, type VolumeAction } from "./decide.ts";
import { lacksGrant } from "./grant.ts";
import { openLonghorn } from "./longhorn/client.ts";
import { createVolumeObserver } from "./observe.ts";

export function startVolumeController(context: ManagerContext): RunningController {
  const { api, disks, hosts, images, microVMs, volumes, vms } = context;
  const longhorn = openLonghorn(api);

  function act(action: VolumeAction, volume: Volume): Promise<unknown> {
    if (action.do === "delete") return api.delete(Disks, action.disk);
    if (action.do === "longhorn") return longhorn.act(action.action, volume);
    if (action.do === "dropClaim") return setClaim(api, volume, undefined);
    if (action.do === "adopt") {
      const metadata = { uid: action.disk.metadata.uid, annotations: { [ADOPTED]: "true" } };
      return api.patch(Disks, keyOf(action.disk), { metadata });
    }
    if (action.do === "edit") {
      const { resourceVersion } = action.disk.metadata;
      return api.patch(Disks, keyOf(action.disk), {
        metadata: { resourceVersion },
        spec: { volume: action.volume },
      });
    }
    const { labels, annotations } = parentLink(volume);
    const owner = controllerOf(volume, VirtualMachines);
    if (owner && !aliasOf(volume))
      annotations[ANNOTATIONS.virtualMachine] = `${keyText(beside(volume, owner.name))}/${owner.uid}`;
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
    isSerialized: (volume) => context.quotas.appliesTo(volume) && lacksGrant(volume),
    serially: context.admissions,
    observe: createVolumeObserver(context, longhorn),
    decide: decideVolume,
    act,
  });
  context.quotas.watchWaiting(volumes, (volume) => controller.enqueue(keyOf(volume)));
  const dependingOn = volumes.index((volume) => [
    controllerOf(volume, VirtualMachines)?.uid,
    claimOn(volume)?.uid,
    volume.status?.hostName && volume.spec.driver === "local" ? undefined : "hosts",
    volume.status?.hostName && `host/${volume.status.hostName}`,
    ...(volume.status?.sizeBytes === undefined
      ? [`image/${volume.spec.image}`, `copy/${volume.spec.image}/${volume.status?.hostName}`]
      : []),
    volume.spec.snapshot && volume.status?.sizeBytes === undefined
      ? keyText(beside(volume, volume.spec.snapshot))
      : undefined,
  ]);
  const enqueueDependents = (thing: string): void => {
    for (const volume of dependingOn(thing)) controller.enqueue(keyOf(volume));
  };
  vms.onChange((vm, previous, gone) => {
    if (gone || isDeleting(vm)) enqueueDependents(vm.metadata.uid);
    const before = previous ? neededVolumes(previous) : [];
    const now = neededVolumes(vm);
    const isEdited =
      previous?.metadata.uid !== vm.metadata.uid || previous.metadata.generation !== vm.metadata.generation;
    if (gone || isEdited || before.join() !== now.join())
      for (const name of [...before, ...now]) controller.enqueue(beside(vm, name));
    const move = migrationUnderWay(previous);
    if (move && (gone || migrationUnderWay(vm)?.name !== move.name))
      for (const name of move.volumes) controller.enqueue(beside(vm, name));
  });
  microVMs.onChange((microVM, _previous, gone) => {
    const vm = parentOf(microVM);
    if (gone && vm) enqueueDependents(vm.uid);
  });
  const disksOn = disks.index((disk) => [disk.spec.volume && hostOf(disk)]);
  const healthOf = (host: Host): string => `${host.spec.fence} ${isUnreachable(host)} ${isRestored(host)}`;
  hosts.onChange((host, previous, gone) => {
    if (gone || !previous || healthOf(host) !== healthOf(previous)) enqueueDependents("hosts");
    if (gone || !previous) enqueueDependents(`host/${host.metadata.name}`);
    if (isRestored(previous) === isRestored(host)) return;
    enqueueDependents(`host/${host.metadata.name}`);
    for (const { key } of disksOn(host.metadata.name).flatMap((disk) => parentOf(disk) ?? [])) controller.enqueue(key);
  });
  images.onChange((image) => enqueueDependents(`image/${image.metadata.name}`));
  context.snapshots.onChange((snapshot) => enqueueDependents(keyText(keyOf(snapshot))));
  disks.onChange((disk) => {
    const parent = parentOf(disk);
    if (parent && disk.spec.volume) controller.enqueue(parent.key);
    if (parent && disk.spec.image?.copyOf) enqueueDependents(`copy/${parent.key.name}/${hostOf(disk)}`);
  });
  return controller;
}
