import { agentOf } from "../../../api/health.ts";
import { Disks, VirtualMachines } from "../../../api/kinds.ts";
import { beside, conditionOf, isDeleting, keyFor, keyOf, keyText, parseKey } from "../../../api/meta.ts";
import {
  childName,
  childrenOf,
  diskName,
  FINALIZERS,
  hostNamespace,
  parentLink,
  parentOf,
} from "../../../api/names.ts";
import { rollbackUnderWay } from "../../../api/rollback.ts";
import type { Disk, DiskSnapshot } from "../../../api/v1alpha1/disk.ts";
import type { Snapshot } from "../../../api/v1alpha1/snapshot.ts";
import type { InheritedSettings, VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";
import { decideSnapshot, type ObservedSnapshot, type SnapshotAction } from "./decide.ts";
import { awaitedBy, isPastWaiting, neededBy, predatesDeletion } from "./forks.ts";
import { PROVISIONAL } from "./provisional.ts";
import { settingsOf } from "./settings.ts";
import { volumesToSave } from "./source.ts";

/** The Snapshot that a VM is rolling back to. */
function rollbackTarget(vm: VirtualMachine | undefined): string | undefined {
  const rollback = rollbackUnderWay(vm);
  return vm && rollback && !isDeleting(vm) ? keyText(beside(vm, rollback.snapshot)) : undefined;
}

function awaitedByVolume(volume: Volume): string | undefined {
  const isUnmade = volume.status?.sizeBytes === undefined && !isDeleting(volume);
  return volume.spec.snapshot && isUnmade ? keyText(beside(volume, volume.spec.snapshot)) : undefined;
}

export function startSnapshotController(context: ManagerContext): RunningController {
  const { api, disks, microVMs, snapshots, vms, volumes } = context;

  const usersOf = vms.index((vm) => [neededBy(vm), rollbackTarget(vm)]);
  const rollingBackTo = vms.index((vm) => [rollbackTarget(vm)]);
  const copiesOf = disks.index((disk) => [disk.spec.snapshot?.copyOf && parentOf(disk)?.uid]);
  const unmadeFrom = volumes.index((volume) => [awaitedByVolume(volume)]);
  const waitingForksOf = vms.index((vm) => [awaitedBy(vm)]);

  /** Names a VM that a deleted Snapshot waits for. Before its Disk is deleted, a live read confirms that there is none. */
  async function firstUser(snapshot: Snapshot, disk: Disk | undefined): Promise<string | undefined> {
    const { workspace, metadata, status } = snapshot;
    const key = keyText(keyOf(snapshot));
    const canBeForked = status?.content && disk && disk.status?.phase !== "Failed" && !isPastWaiting(snapshot);
    const isUser = (vm: VirtualMachine): boolean =>
      rollbackTarget(vm) === key || Boolean(canBeForked && neededBy(vm) === key && predatesDeletion(vm, snapshot));
    const known = usersOf(key).some(isUser)
      ? usersOf(key)
      : (await api.list(VirtualMachines, { workspace, namespace: metadata.namespace })).items;
    return known.flatMap((vm) => (isUser(vm) ? vm.metadata.name : [])).sort()[0];
  }

  function wantedOn(snapshot: Snapshot, disk: Disk | undefined): string[] {
    const key = keyText(keyOf(snapshot));
    const wanted = [
      ...unmadeFrom(key).flatMap(({ status }) => status?.hostName ?? []),
      ...rollingBackTo(key).flatMap(({ status }) => status?.agent?.hostName ?? []),
    ];
    // An earlier agent would take the changes for the whole disk.
    const isLayered = disk?.status?.content?.parent || disk?.status?.volumes;
    return wanted.filter((name) => !isLayered || context.hosts.get(keyFor(name))?.status?.layeredDisks);
  }

  async function observe(snapshot: Snapshot): Promise<ObservedSnapshot> {
    const { spec, status } = snapshot;
    if (!status?.source) {
      const vm = await api.get(VirtualMachines, beside(snapshot, spec.virtualMachine));
      const { rootVolume, run } = vm?.status ?? {};
      const root = rootVolume && volumes.get(beside(snapshot, rootVolume.name));
      const microVM = run && microVMs.get(keyFor(run.name, hostNamespace(run.hostName)));
      return {
        snapshot,
        vm,
        root,
        microVM,
        volumes: (vm ? volumesToSave(vm) : []).flatMap((name) => volumes.get(beside(snapshot, name)) ?? []),
        host: root?.status?.hostName ? context.hosts.get(keyFor(root.status.hostName)) : undefined,
        settings: vm && (await settingsOf(context, vm)),
        overQuota: context.quotas.checkFor(snapshot),
      };
    }
    const { hostName, settings } = status.source;
    const disk = await getConfirmed(api, disks, keyFor(diskName(snapshot), hostNamespace(hostName)));
    // Before the finalizer is removed, a live read confirms that no copy is left.
    const isLastLook = isDeleting(snapshot) && !disk && context.hosts.size > 1;
    return {
      snapshot,
      disk,
      copies: isLastLook
        ? (await api.list(Disks, { labels: childrenOf(snapshot) })).items
        : copiesOf(snapshot.metadata.uid),
      wantedOn: wantedOn(snapshot, disk),
      agent: agentOf(context.hosts.get(keyFor(hostName))),
      settings: settings ?? (await settingsOfSource(snapshot)),
      hostIsGone: !(await getConfirmed(api, context.hosts, keyFor(hostName))),
      waitingForks: waitingForksOf(keyText(keyOf(snapshot)))
        .map(({ metadata }) => metadata.name)
        .sort(),
      fork: isDeleting(snapshot) ? await firstUser(snapshot, disk) : undefined,
    };
  }

  /** For a Snapshot that was saved without settings. A later VM of the same name is told apart by its root. */
  async function settingsOfSource(snapshot: Snapshot): Promise<InheritedSettings | undefined> {
    const vm = await api.get(VirtualMachines, beside(snapshot, snapshot.spec.virtualMachine));
    const root = vm?.status?.rootVolume;
    const isSource = root && childName({ metadata: root }, "disk") === snapshot.status?.source?.disk;
    return vm && isSource ? settingsOf(context, vm) : undefined;
  }

  function act(action: SnapshotAction, snapshot: Snapshot): Promise<unknown> {
    if (action.do === "delete") return api.delete(Disks, action.disk);
    if (action.do === "offer") {
      const metadata = { uid: action.disk.metadata.uid };
      return api.patch(Disks, keyOf(action.disk), { metadata, spec: { snapshot: { readableBy: action.readableBy } } });
    }
    if (action.do === "confirm") {
      const metadata = { uid: action.disk.metadata.uid, annotations: { [PROVISIONAL]: null } };
      return api.patch(Disks, keyOf(action.disk), { metadata });
    }
    if (action.do === "copy") return createDisk(snapshot, action.hostName, action.snapshot);
    const { hostName, disk, volumes: saved, like, machine } = action.source;
    return createDisk(snapshot, hostName, {
      disk,
      volumes: saved?.map((volume) => volume.disk),
      like,
      microVM: machine?.microVM,
      existing: action.existing,
    });
  }

  function createDisk(snapshot: Snapshot, hostName: string, contents: DiskSnapshot): Promise<Disk> {
    const { labels, annotations } = parentLink(snapshot);
    if (!contents.existing && !contents.copyOf) annotations[PROVISIONAL] = "true";
    return api.create(Disks, {
      metadata: {
        name: diskName(snapshot),
        namespace: hostNamespace(hostName),
        labels,
        annotations,
        finalizers: [FINALIZERS.disk],
      },
      spec: { snapshot: contents },
    });
  }

  const controller = startController(context, {
    cache: snapshots,
    finalizer: FINALIZERS.snapshot,
    isSerialized: (snapshot) => context.quotas.appliesTo(snapshot) && !snapshot.status?.source,
    serially: context.admissions,
    observe,
    decide: decideSnapshot,
    act,
  });
  const waitingFor = snapshots.index((snapshot) => [
    snapshot.status?.source ? undefined : keyText(beside(snapshot, snapshot.spec.virtualMachine)),
  ]);
  const enqueueAbout = (vm: string): void => {
    for (const snapshot of waitingFor(vm)) controller.enqueue(keyOf(snapshot));
  };
  vms.onChange((vm, previous, gone) => {
    enqueueAbout(keyText(keyOf(vm)));
    const awaitedBefore = previous && awaitedBy(previous);
    const awaitedNow = gone ? undefined : awaitedBy(vm);
    const changed = awaitedNow === awaitedBefore ? undefined : (awaitedNow ?? awaitedBefore);
    if (changed) controller.enqueue(parseKey(changed));
    for (const target of new Set([rollbackTarget(previous), rollbackTarget(vm)]))
      if (target) controller.enqueue(parseKey(target));
    const needed = previous && neededBy(previous);
    if (needed && (gone || neededBy(vm) !== needed)) controller.enqueue(parseKey(needed));
  });
  context.hosts.onChange((_host, previous, gone) => (gone || !previous) && controller.enqueueAll());
  for (const cache of [volumes, microVMs]) {
    cache.onChange((child) => {
      const parent = parentOf(child);
      if (parent) enqueueAbout(keyText(parent.key));
    });
  }
  volumes.onChange((volume) => {
    const awaited = awaitedByVolume(volume);
    if (awaited && conditionOf(volume.status, "Ready")?.reason === "CopyingSnapshot")
      controller.enqueue(parseKey(awaited));
  });
  disks.onChange((disk) => {
    const parent = parentOf(disk);
    if (parent && disk.spec.snapshot) controller.enqueue(parent.key);
  });
  return controller;
}
