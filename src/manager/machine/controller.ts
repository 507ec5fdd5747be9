import { beside, conditionOf, isDeleting, type KubeObject, keyFor, keyOf, keyText } from "../../api/meta.ts";
import { moveUnderWay, openRequest } from "../../api/moves.ts";
import { FINALIZERS, parentOf } from "../../api/names.ts";
import { hasEnded } from "../../api/standing.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import { type RunningController, startController } from "../../kube/controller.ts";
import type { ManagerContext } from "../context.ts";
import { claimOn } from "../volume/claim.ts";
import { actOnMachine } from "./act.ts";
import { decideMachine } from "./decide.ts";
import { createMachineObserver } from "./observe.ts";
import { UNPLACED } from "./place.ts";
import { roomsOf } from "./room.ts";

const NO_ROOM = [...UNPLACED, "Queued", "NotReady"];

export function startMachineController(context: ManagerContext): RunningController {
  const { vms } = context;
  function mayBePlaced(vm: VirtualMachine): boolean {
    const { run, agent } = vm.status ?? {};
    if (moveUnderWay(vm)) return false;
    if (!run || run.end) return vm.spec.action === "start";
    const drained = context.hosts.get(keyFor(agent?.hostName ?? ""))?.spec.drain;
    return drained || openRequest(vm) !== undefined || (vm.spec.hostName ?? run.hostName) !== run.hostName;
  }

  const controller = startController(context, {
    cache: vms,
    finalizer: FINALIZERS.virtualMachine,
    contends: mayBePlaced,
    observe: createMachineObserver(context),
    decide: decideMachine,
    act: (action, vm) => actOnMachine(context, action, vm),
  });

  const concernedWith = vms.index((vm) => [
    `image/${vm.spec.image}`,
    ...(vm.spec.credentials ?? []).map((name) => `credential/${keyText(beside(vm, name))}`),
    ...(vm.spec.volumes ?? []).map((name) => `volume/${keyText(beside(vm, name))}`),
    vm.spec.fromSnapshot && !vm.status?.forked ? `snapshot/${keyText(beside(vm, vm.spec.fromSnapshot))}` : undefined,
    vm.status?.agent && `host/${vm.status.agent.hostName}`,
    vm.status?.reservation && `host/${vm.status.reservation.hostName}`,
    vm.spec.network && `network/${vm.spec.network}`,
    ...[moveUnderWay(vm)?.from, moveUnderWay(vm)?.to].map((host) => host && `host/${host}`),
    ...(moveUnderWay(vm)?.volumes ?? []).map((name) => `disks/${keyText(beside(vm, name))}`),
    ["Ready", "Migratable"].some((type) => NO_ROOM.includes(conditionOf(vm.status, type)?.reason ?? ""))
      ? "room"
      : undefined,
  ]);
  const wakeAbout = (topic: string): void => {
    for (const vm of concernedWith(topic)) controller.wake(keyOf(vm));
  };
  const wakeParent = (child: KubeObject): void => {
    const parent = parentOf(child);
    if (parent) controller.wake(parent.key);
  };
  context.microVMs.onChange((microVM, _previous, gone) => {
    wakeParent(microVM);
    const parent = parentOf(microVM);
    if (!parent || !(gone || hasEnded(microVM) || isDeleting(microVM))) return;
    for (const { volume: name } of microVM.spec.disks)
      if (name) wakeAbout(`volume/${keyText({ ...parent.key, name })}`);
  });
  context.volumes.onChange((volume) => {
    wakeParent(volume);
    wakeAbout(`volume/${keyText(keyOf(volume))}`);
    const claim = claimOn(volume);
    if (claim) controller.wake(beside(volume, claim.name));
  });
  context.credentials.onChange((credential) => wakeAbout(`credential/${keyText(keyOf(credential))}`));
  context.snapshots.onChange((snapshot) => wakeAbout(`snapshot/${keyText(keyOf(snapshot))}`));
  context.namespaces.onChange(controller.wakeAll);
  context.secrets.onChange(wakeParent);
  context.migrations.onChange(wakeParent);
  context.networks.onChange((network) => wakeAbout(`network/${network.metadata.name}`));
  context.disks.onChange((disk) => {
    const volume = parentOf(disk);
    if (volume) wakeAbout(`disks/${keyText(volume.key)}`);
  });
  context.images.onChange((image) => wakeAbout(`image/${image.metadata.name}`));
  context.hosts.onChange((host) => {
    wakeAbout(`host/${host.metadata.name}`);
    wakeAbout("room");
  });
  const hostsOf = (vm: VirtualMachine): string =>
    roomsOf(vm)
      .map(({ hostName }) => hostName)
      .join();
  vms.onChange((vm, previous, gone) => {
    const freedRoom = previous && hostsOf(previous) !== "" && (gone || hostsOf(vm) !== hostsOf(previous));
    if (freedRoom || (moveUnderWay(previous) && !moveUnderWay(vm))) wakeAbout("room");
  });
  return controller;
}
