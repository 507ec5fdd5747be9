import { isDeepStrictEqual } from "node:util";
import { migrationUnderWay, openRequest } from "../../../api/active-migration.ts";
import { neededVolumes } from "../../../api/attached-volumes.ts";
import { hasEnded } from "../../../api/health.ts";
import {
  beside,
  conditionOf,
  isCurrent,
  isDeleting,
  type KubeObject,
  keyFor,
  keyOf,
  keyText,
} from "../../../api/meta.ts";
import { foldersOf } from "../../../api/mounts.ts";
import { ANNOTATIONS, FINALIZERS, parentOf, SYSTEM_NAMESPACE } from "../../../api/names.ts";
import { reservationsOf } from "../../../api/reservations.ts";
import { rollbackUnderWay } from "../../../api/rollback.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import type { ManagerContext } from "../../context.ts";
import { keptPortsOf } from "../../scheduler/capacity.ts";
import { trackWaiting } from "../../scheduler/waiting.ts";
import { changedMembers } from "../network/members.ts";
import { claimOn } from "../volume/claim.ts";
import { actOnVM } from "./act.ts";
import { decideVM } from "./decide.ts";
import { createVMObserver, rootName } from "./observe.ts";

/** A rollback follows its Snapshot, and the Disks that it replaces. */
function rollbackTopics(vm: VirtualMachine): string[] {
  const rollback = rollbackUnderWay(vm);
  if (!rollback) return [];
  const volumes = [rootName(vm), ...(rollback.volumes ?? [])];
  return [
    `snapshot/${keyText(beside(vm, rollback.snapshot))}`,
    ...volumes.map((name) => `disks/${keyText(beside(vm, name))}`),
  ];
}

/** Whether an edit of a VM that runs may take more of its host or its quota. */
function mayTakeMore(vm: VirtualMachine): boolean {
  const { maxCpus, maxMemory, ports, disk } = vm.spec;
  const isEdited = !isCurrent(vm) || conditionOf(vm.status, "Applied")?.status === "False";
  return isEdited && (maxCpus ?? maxMemory ?? ports ?? disk) !== undefined;
}

export function startVMController(context: ManagerContext): RunningController {
  const { vms } = context;
  function mayBePlaced(vm: VirtualMachine): boolean {
    const { run, agent } = vm.status ?? {};
    if (migrationUnderWay(vm)) return false;
    if (!run || run.end) return vm.spec.action !== "stop";
    if (run.paused || mayTakeMore(vm)) return true;
    const drained = agent && context.hosts.get(keyFor(agent.hostName))?.spec.drain;
    return drained || openRequest(vm) !== undefined || (vm.spec.hostName ?? run.hostName) !== run.hostName;
  }

  const waiting = trackWaiting(vms, (key) => controller.enqueue(key));
  const controller: RunningController = startController(context, {
    cache: vms,
    finalizer: FINALIZERS.virtualMachine,
    isSerialized: mayBePlaced,
    serially: context.admissions,
    observe: createVMObserver(context),
    decide: decideVM,
    act: (action, vm) => actOnVM(context, action, vm),
    onFailure: waiting.skipFailed,
  });

  context.quotas.watchWaiting(vms, (vm) => controller.enqueue(keyOf(vm)));

  const concernedWith = vms.index((vm) => [
    `image/${vm.spec.image}`,
    `namespace/${vm.metadata.namespace}`,
    ...(vm.spec.credentials ?? []).map((name) => `credential/${keyText(beside(vm, name))}`),
    ...neededVolumes(vm).map((name) => `volume/${keyText(beside(vm, name))}`),
    vm.spec.fromSnapshot && !vm.status?.forked ? `snapshot/${keyText(beside(vm, vm.spec.fromSnapshot))}` : undefined,
    ...rollbackTopics(vm),
    vm.status?.agent && `host/${vm.status.agent.hostName}`,
    vm.status?.reservation && `host/${vm.status.reservation.hostName}`,
    ...foldersOf(vm.spec).map((name) => `folder/${name}`),
    vm.spec.network && `network/${vm.spec.network}`,
    ...[migrationUnderWay(vm)?.from, migrationUnderWay(vm)?.to].map((host) => host && `host/${host}`),
    ...(migrationUnderWay(vm)?.volumes ?? []).map((name) => `disks/${keyText(beside(vm, name))}`),
  ]);
  const enqueueAbout = (topic: string): void => {
    for (const vm of concernedWith(topic)) controller.enqueue(keyOf(vm));
  };
  const enqueueParent = (child: KubeObject): void => {
    const parent = parentOf(child);
    if (parent) controller.enqueue(parent.key);
  };
  context.microVMs.onChange((microVM, _previous, gone) => {
    enqueueParent(microVM);
    const parent = parentOf(microVM);
    if (!parent || !(gone || hasEnded(microVM) || isDeleting(microVM))) return;
    for (const { volume: name } of microVM.spec.disks)
      if (name) enqueueAbout(`volume/${keyText({ ...parent.key, name })}`);
  });
  context.volumes.onChange((volume) => {
    enqueueParent(volume);
    enqueueAbout(`volume/${keyText(keyOf(volume))}`);
    const claim = claimOn(volume);
    if (claim) controller.enqueue(beside(volume, claim.name));
  });
  context.credentials.onChange((credential) => enqueueAbout(`credential/${keyText(keyOf(credential))}`));
  context.snapshots.onChange((snapshot) => {
    enqueueAbout(`snapshot/${keyText(keyOf(snapshot))}`);
    const source = vms.get(beside(snapshot, snapshot.spec.virtualMachine));
    if (source) controller.enqueue(keyOf(source));
  });
  context.namespaces.track((before, after) => {
    const changed = (name: string): boolean =>
      before?.metadata.annotations?.[name] !== after?.metadata.annotations?.[name];
    if (changed(ANNOTATIONS.defaultVmm) && (after ?? before)?.metadata.name === SYSTEM_NAMESPACE)
      controller.enqueueAll();
    if (changed(ANNOTATIONS.maxEgress) || changed(ANNOTATIONS.maxAllow))
      enqueueAbout(`namespace/${after?.metadata.name}`);
  });
  context.secrets.onChange(enqueueParent);
  context.migrations.onChange(enqueueParent);
  context.networks.onChange((network, previous, gone) => {
    const changed = previous && !gone ? changedMembers(previous, network) : undefined;
    if (!changed) return enqueueAbout(`network/${network.metadata.name}`);
    for (const vm of changed.flatMap((uid) => vms.withUID(uid) ?? [])) controller.enqueue(keyOf(vm));
  });
  context.disks.onChange((disk) => {
    const volume = parentOf(disk);
    if (volume) enqueueAbout(`disks/${keyText(volume.key)}`);
  });
  context.sharedFolders.onChange((folder) => enqueueAbout(`folder/${folder.metadata.name}`));
  context.images.onChange((image) => enqueueAbout(`image/${image.metadata.name}`));
  context.hosts.onChange((host) => {
    enqueueAbout(`host/${host.metadata.name}`);
    waiting.changedOn(host.metadata.name);
  });
  const hostsOf = (vm: VirtualMachine | undefined): string[] =>
    vm ? reservationsOf(vm).map(({ hostName }) => hostName) : [];
  vms.onChange((vm, previous, gone) => {
    const held = hostsOf(previous);
    const move = migrationUnderWay(previous);
    const hasShrunk =
      (vm.status?.run?.memoryBytes ?? 0) < (previous?.status?.run?.memoryBytes ?? 0) ||
      (vm.status?.cpus ?? 0) < (previous?.status?.cpus ?? 0) ||
      (vm.status?.ports?.length ?? 0) < (previous?.status?.ports?.length ?? 0);
    const freedCapacity = gone || hasShrunk || hostsOf(vm).join() !== held.join();
    const moved = move && !migrationUnderWay(vm) ? [move.from, move.to] : [];
    const kept = previous ? keptPortsOf(previous) : [];
    if (kept[0] && (gone || !isDeepStrictEqual(kept, keptPortsOf(vm)))) waiting.changedOn(kept[0].hostName);
    for (const hostName of [...(freedCapacity ? held : []), ...moved]) waiting.changedOn(hostName);
  });
  return controller;
}
