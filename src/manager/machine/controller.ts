import { beside, conditionOf, type KubeObject, keyOf, keyText } from "../../api/meta.ts";
import { FINALIZERS, parentOf } from "../../api/names.ts";
import { type RunningController, startController } from "../../kube/controller.ts";
import type { ManagerContext } from "../context.ts";
import { claimOn } from "../volume/claim.ts";
import { actOnMachine } from "./act.ts";
import { decideMachine } from "./decide.ts";
import { createMachineObserver, roomOf } from "./observe.ts";
import { UNPLACED } from "./place.ts";

export function startMachineController(context: ManagerContext): RunningController {
  const { vms } = context;
  const controller = startController(context, {
    cache: vms,
    finalizer: FINALIZERS.virtualMachine,
    contends: ({ spec, status }) => spec.action === "start" && !status?.run,
    observe: createMachineObserver(context),
    decide: decideMachine,
    act: (action, vm) => actOnMachine(context.api, action, vm),
  });

  const concernedWith = vms.index((vm) => [
    `image/${vm.spec.image}`,
    ...(vm.spec.credentials ?? []).map((name) => `credential/${keyText(beside(vm, name))}`),
    ...(vm.spec.volumes ?? []).map((name) => `volume/${keyText(beside(vm, name))}`),
    vm.status?.agent && `host/${vm.status.agent.hostName}`,
    UNPLACED.includes(conditionOf(vm.status, "Ready")?.reason ?? "") ? "room" : undefined,
  ]);
  const wakeAbout = (topic: string): void => {
    for (const vm of concernedWith(topic)) controller.wake(keyOf(vm));
  };
  const wakeParent = (child: KubeObject): void => {
    const parent = parentOf(child);
    if (parent) controller.wake(parent.key);
  };
  context.microVMs.onChange(wakeParent);
  context.volumes.onChange((volume) => {
    wakeParent(volume);
    wakeAbout(`volume/${keyText(keyOf(volume))}`);
    const claim = claimOn(volume);
    if (claim) controller.wake(beside(volume, claim.name));
  });
  context.credentials.onChange((credential) => wakeAbout(`credential/${keyText(keyOf(credential))}`));
  context.namespaces.onChange(controller.wakeAll);
  context.secrets.onChange(wakeParent);
  context.images.onChange((image) => wakeAbout(`image/${image.metadata.name}`));
  context.hosts.onChange((host) => {
    wakeAbout(`host/${host.metadata.name}`);
    wakeAbout("room");
  });
  vms.onChange((vm, previous, gone) => {
    const freedRoom = previous && roomOf(previous) && (gone || !roomOf(vm));
    if (freedRoom) wakeAbout("room");
  });
  return controller;
}
