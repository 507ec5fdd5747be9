import { Disks, VirtualMachines } from "../../api/kinds.ts";
import { beside, isDeleting, keyFor, keyOf, keyText } from "../../api/meta.ts";
import { diskName, FINALIZERS, hostNamespace, parentLink, parentOf } from "../../api/names.ts";
import type { Snapshot } from "../../api/snapshot.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import { type RunningController, startController } from "../../kube/controller.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import { decideSnapshot, type SeenSnapshot, type SnapshotAction } from "./decide.ts";

export function startSnapshotController(context: ManagerContext): RunningController {
  const { api, disks, microVMs, snapshots, vms, volumes } = context;

  // One that has no disk yet is refused one, and so would keep the Snapshot for nothing.
  const heldBy = (vm: VirtualMachine): string | undefined =>
    vm.spec.fromSnapshot && vm.status?.rootVolume && keyText(beside(vm, vm.spec.fromSnapshot));
  const forksOf = vms.index((vm) => [heldBy(vm)]);

  /** The last look before its Disk goes is a live one. */
  async function firstFork(snapshot: Snapshot): Promise<string | undefined> {
    const { workspace, metadata } = snapshot;
    const key = keyText(keyOf(snapshot));
    const known =
      forksOf.count(key) > 0
        ? forksOf(key)
        : (await api.list(VirtualMachines, { workspace, namespace: metadata.namespace })).items;
    return known.flatMap((vm) => (heldBy(vm) === key ? vm.metadata.name : [])).sort()[0];
  }

  async function observe(snapshot: Snapshot): Promise<SeenSnapshot> {
    const { spec, status } = snapshot;
    if (!status?.source) {
      const vm = await api.get(VirtualMachines, beside(snapshot, spec.virtualMachine));
      const { rootVolume, run } = vm?.status ?? {};
      const root = rootVolume && volumes.get(beside(snapshot, rootVolume.name));
      return { snapshot, vm, root, microVM: run && microVMs.get(keyFor(run.name, hostNamespace(run.hostName))) };
    }
    const disk = await getConfirmed(api, disks, keyFor(diskName(snapshot), hostNamespace(status.source.hostName)));
    return { snapshot, disk, fork: isDeleting(snapshot) ? await firstFork(snapshot) : undefined };
  }

  function act(action: SnapshotAction, snapshot: Snapshot): Promise<unknown> {
    if (action.do === "delete") return api.delete(Disks, action.disk);
    const { hostName, disk, like, machine } = action.source;
    return api.create(Disks, {
      metadata: {
        name: diskName(snapshot),
        namespace: hostNamespace(hostName),
        ...parentLink(snapshot),
        finalizers: [FINALIZERS.disk],
      },
      spec: { snapshot: { disk, like, microVM: machine?.microVM, existing: action.existing } },
    });
  }

  const controller = startController(context, {
    cache: snapshots,
    finalizer: FINALIZERS.snapshot,
    observe,
    decide: decideSnapshot,
    act,
  });
  const waitingFor = snapshots.index((snapshot) => [
    snapshot.status?.source ? undefined : keyText(beside(snapshot, snapshot.spec.virtualMachine)),
  ]);
  const wakeAbout = (vm: string): void => {
    for (const snapshot of waitingFor(vm)) controller.wake(keyOf(snapshot));
  };
  vms.onChange((vm, previous, gone) => {
    wakeAbout(keyText(keyOf(vm)));
    const left = gone || previous?.metadata.uid !== vm.metadata.uid;
    if (left && previous?.spec.fromSnapshot) controller.wake(beside(vm, previous.spec.fromSnapshot));
  });
  for (const cache of [volumes, microVMs]) {
    cache.onChange((child) => {
      const parent = parentOf(child);
      if (parent) wakeAbout(keyText(parent.key));
    });
  }
  disks.onChange((disk) => {
    const parent = parentOf(disk);
    if (parent && disk.spec.snapshot) controller.wake(parent.key);
  });
  return controller;
}
