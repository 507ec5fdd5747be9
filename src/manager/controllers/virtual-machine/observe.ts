import { migrationUnderWay } from "../../../api/active-migration.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { hasEnded } from "../../../api/health.ts";
import { MicroVMs, Rentals, type Secret } from "../../../api/kinds.ts";
import { beside, controllerOf, isDeleting, keyFor, keyOf, keyText } from "../../../api/meta.ts";
import {
  ANNOTATIONS,
  childName,
  childrenOf,
  diskName,
  hostNamespace,
  hostOf,
  parentOf,
  shortID,
  sshSecretName,
} from "../../../api/names.ts";
import { isBeingClaimed } from "../../../api/pool-members.ts";
import { reservationsOf } from "../../../api/reservations.ts";
import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { Vmm } from "../../../api/v1alpha1/guest.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import type { Migration } from "../../../api/v1alpha1/migration.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { monotonicNow, UnchangedTimer } from "../../../kube/runtime/deadline.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { defaultVmm } from "../../default-vmm.ts";
import { byDiskName, byParentUID } from "../../indexes.ts";
import type { QuotaCheck } from "../../quotas.ts";
import { trackCapacity } from "../../scheduler/capacity.ts";
import type { Candidates } from "../../scheduler/place.ts";
import { countUnlistedRuns } from "../../scheduler/unlisted-runs.ts";
import { usableImage } from "../machine-image/usable.ts";
import { type BlockedConnectivity, type Connectivity, connectivityOf } from "../network/usable.ts";
import { type Shares, sharesOf } from "../shared-folder/usable.ts";
import { contentOf, type UsableSnapshot, usableSnapshot } from "../snapshot/usable.ts";
import { claimOn } from "../volume/claim.ts";
import { isFencedOff } from "./fenced-runs.ts";
import { type Inheritance, inheritanceFromImage, observeInheritance } from "./inherit.ts";
import { type Inputs, readInputs, readKeys } from "./inputs.ts";
import { type ActiveMigration, observeActiveMigration } from "./migration/observe.ts";
import { type MigrationRequest, migrationRequestOf } from "./migration/request.ts";
import { asItRuns, originOf } from "./origin.ts";
import { type ObservedRollback, observeRollback } from "./rollback/observe.ts";

export interface ObservedVM {
  now: MonotonicTime;
  wallMs: number;
  /** How long this manager has known the VM. */
  knownMs: number;
  /** How long the VM's keep-alive annotation has been unchanged, if it has one. */
  abandonedMs?: number;
  /** The stored object, with the hardware and Volumes that `asItRuns` gives it. */
  vm: VirtualMachine;
  id: string;
  /** The image that the root disk starts from, or why that is not known yet. */
  image: ImageContent | Blocker;
  /** The Snapshot that a fork, or a VM that was rolled back, has yet to start from. While this is set, `vm` has the saved guest's hardware. */
  origin?: UsableSnapshot;
  /** Observed until the VM has inherited the settings of the VM that its Snapshot or image was made from. */
  inheritance?: Inheritance;
  defaultVmm: Vmm;
  keys: string[] | Blocker;
  /** Observed while the VM should run, its image is known, and no run's Secret holds the inputs yet, or it is being claimed. */
  inputs?: Inputs | Blocker;
  /** The Volumes in spec.volumes that exist. */
  volumes: Volume[];
  /** By Volume name: another VM whose run has the Volume open. Unlike a claim, a user can't edit this away. */
  openIn: Record<string, string | undefined>;
  /** The Volumes that the VM has claimed. */
  claimed: Volume[];
  /** If `root`, `secret` or `microVM` is absent though the status names it, a live read has confirmed that. */
  root?: Volume;
  secret?: Secret;
  microVM?: MicroVM;
  /** The run's own Secret is not in the cache. */
  lacksRunSecret?: boolean;
  /** The VM's other MicroVMs that may write its disks, except the target of an active migration. */
  otherRuns: MicroVM[];
  /** The MicroVMs that are being deleted and can no longer write the disks. The current one may be among them. */
  fencedOff: MicroVM[];
  connectivity: Connectivity | BlockedConnectivity;
  shares: Shares | Blocker;
  /** At most one of `request` and `migration` is set. */
  request?: MigrationRequest;
  migration?: ActiveMigration;
  migrations: Migration[];
  /** Set while a rollback is asked for or under way. */
  rollback?: ObservedRollback;
  /** How many VMs are migrating off this VM's host. */
  leaving: number;
  hostNamed(name: string): Host | undefined;
  /** The host of the VM's run, or else of its root disk. */
  host?: Host;
  /** A Snapshot of it has yet to be saved. */
  isBeingSnapshotted?: boolean;
  /** The hosts that have its `origin`, or are getting a copy. */
  snapshotHosts?: string[];
  /** Empty unless the VM has a migration request or a run, or should run. */
  candidates: Candidates;
  overQuota: QuotaCheck;
}

export const rootName = (vm: VirtualMachine): string => childName(vm, "root");

export function createVMObserver(context: ManagerContext): (vm: VirtualMachine) => Promise<ObservedVM> {
  const { api, clock, vms, hosts, microVMs, secrets } = context;
  const runsOf = microVMs.index(byParentUID);
  const withID = vms.index((vm) => [vm.status?.id]);
  const candidateFor = trackCapacity(vms);
  const withUnlistedRuns = countUnlistedRuns(context);
  const leaving = vms.index((vm) => [migrationUnderWay(vm)?.from]);
  const volumeWith = context.volumes.index((volume) => [diskName(volume)]);
  const runsWith = microVMs.index(byDiskName);
  const migrationsOf = context.migrations.index(byParentUID);
  const claimedBy = context.volumes.index((volume) => [claimOn(volume)?.uid]);
  const unsavedSnapshots = context.snapshots.index((snapshot) => {
    const isOver = snapshot.status?.content || snapshot.status?.phase === "Failed" || isDeleting(snapshot);
    return isOver ? [] : [keyText(beside(snapshot, snapshot.spec.virtualMachine))];
  });
  // A fork counts from the moment that it is placed, before it has a root, so that forks made together share one copy.
  const placedForksOf = vms.index((vm) => {
    const isStarting = !vm.status?.forked && reservationsOf(vm).length > 0;
    return isStarting && vm.spec.fromSnapshot ? [keyText(beside(vm, vm.spec.fromSnapshot))] : [];
  });
  const keepAlives = new UnchangedTimer(clock);
  const known = new UnchangedTimer(clock);
  vms.onChange((vm, _previous, gone) => {
    if (gone) for (const timer of [keepAlives, known]) timer.forget(vm.metadata.uid);
  });

  function freshID(vm: VirtualMachine): string {
    for (let attempt = 0; ; attempt++) {
      const id = `i-${shortID(`${vm.metadata.uid}/${attempt}`, 8)}`;
      if (withID.count(id) === 0) return id;
    }
  }

  const hostNamed = (name: string): Host | undefined => hosts.get(keyFor(name));
  const fencedOff = (run: MicroVM): boolean => isFencedOff(run, hostNamed(hostOf(run)), (disk) => volumeWith(disk)[0]);

  function otherUserOf(volume: Volume, vm: VirtualMachine): string | undefined {
    const parents = runsWith(diskName(volume))
      .filter((run) => !hasEnded(run) && !fencedOff(run))
      .map(parentOf);
    return parents.find((parent) => parent?.uid !== vm.metadata.uid)?.key.name;
  }

  function candidatesFor(vm: VirtualMachine): Candidates {
    return (only) =>
      (only ? [hostNamed(only)] : hosts.list()).flatMap((host) =>
        host ? withUnlistedRuns(candidateFor(host, vm)) : [],
      );
  }

  /**
   * Lists the VM's MicroVMs live. A list across all namespaces makes the server read every MicroVM, so it is avoided
   * where possible: a run is recorded before it is created, and a VM whose local root never migrated has run on only
   * one host.
   */
  async function liveRuns(vm: VirtualMachine): Promise<MicroVM[]> {
    const { runs, move, agent } = vm.status ?? {};
    const cached = runsOf(vm.metadata.uid);
    if (!runs && cached.length === 0) return [];
    const home = vm.spec.root.driver === "local" && !move ? agent?.hostName : undefined;
    const namespace = home && cached.every((run) => hostOf(run) === home) ? hostNamespace(home) : undefined;
    return (await api.list(MicroVMs, { namespace, labels: childrenOf(vm) })).items;
  }

  return async (declared) => {
    const { run, rootVolume, id = freshID(declared), sshSecret, forked } = declared.status ?? {};
    const rootKey = beside(declared, rootName(declared));
    const root =
      rootVolume || isDeleting(declared)
        ? await getConfirmed(api, context.volumes, rootKey)
        : context.volumes.get(rootKey);
    const { fromSnapshot } = declared.spec;
    const snapshot =
      fromSnapshot && !(forked && root?.status?.image)
        ? await usableSnapshot(context, fromSnapshot, declared)
        : undefined;
    const rollback = await observeRollback(context, declared);
    const resumesFrom = declared.status?.rollback?.phase === "Resuming" ? rollback?.snapshot : undefined;
    const rolledBackTo = isBlocker(resumesFrom) ? undefined : resumesFrom;
    const origin = rolledBackTo ?? (forked ? undefined : originOf(snapshot, root, declared));
    // A worker's Snapshot only saves time. The worker gets the settings and the host that it would get without one.
    const isForkedWorker = fromSnapshot !== undefined && controllerOf(declared, Rentals) !== undefined;
    const isNew = !root && !rootVolume && !declared.status?.inherited && !isForkedWorker;
    const fromSource =
      isNew && snapshot && !isBlocker(snapshot) ? await observeInheritance(context, declared, snapshot) : undefined;
    const vm = asItRuns(declared, origin);
    const secretKey = beside(vm, sshSecretName(vm));
    const secret = sshSecret ? await getConfirmed(api, secrets, secretKey) : secrets.get(secretKey);
    const runKey = run && keyFor(run.name, hostNamespace(run.hostName));
    const microVM = runKey && (await getConfirmed(api, microVMs, runKey));
    // Before the finalizer is removed, confirm with a live read that no MicroVM is left.
    const lastLook = isDeleting(vm) && !microVM && !root;
    const all = lastLook ? await liveRuns(vm) : runsOf(vm.metadata.uid);
    const hostName =
      (run && (!run.end || microVM) ? run.hostName : undefined) ?? root?.status?.hostName ?? root?.spec.hostName;
    const host = hostName === undefined ? undefined : hostNamed(hostName);
    const move = migrationUnderWay(vm);
    const migration = move && (await observeActiveMigration(context, vm, move));
    const awaited = move?.phase === "Copying" ? move.targetRun : undefined;
    const others = all.filter(({ metadata }) => metadata.name !== run?.name && metadata.name !== awaited);
    const image =
      root?.status?.image ?? (snapshot && contentOf(snapshot)) ?? (await usableImage(context, vm.spec.image, vm));
    const inheritance = isNew && !fromSnapshot ? inheritanceFromImage(context, declared) : fromSource;
    const runSecret = runKey && secrets.get(runKey);
    const keys = await readKeys(context, vm);
    const starting =
      vm.spec.action !== "stop" && !isDeleting(vm) && (!runSecret || isBeingClaimed(vm, microVM)) && !isBlocker(image);
    const named = (vm.spec.volumes ?? []).map((name) => getConfirmed(api, context.volumes, beside(vm, name)));
    const volumes = (await Promise.all(named)).filter((volume) => volume !== undefined);
    const inputs = starting ? await readInputs(api, vm, keys, image.boot) : undefined;
    const connectivity = await connectivityOf(context, vm);
    const request = move || isDeleting(vm) ? undefined : migrationRequestOf(vm, host, root, volumes);
    const keepAlive = vm.metadata.annotations?.[ANNOTATIONS.keepAlive];
    return {
      vm,
      id,
      root,
      secret,
      microVM,
      lacksRunSecret: !runSecret,
      image,
      keys,
      inputs,
      volumes,
      host,
      hostNamed,
      connectivity,
      shares: await sharesOf(context, vm),
      request,
      migration,
      rollback,
      origin,
      inheritance,
      leaving: hostName ? leaving.count(hostName) : 0,
      migrations: migrationsOf(vm.metadata.uid),
      defaultVmm: defaultVmm(context),
      openIn: Object.fromEntries(volumes.map((volume) => [volume.metadata.name, otherUserOf(volume, vm)])),
      claimed: claimedBy(vm.metadata.uid),
      otherRuns: others.filter((other) => !fencedOff(other)),
      fencedOff: [...others, ...(microVM ? [microVM] : [])].filter(fencedOff),
      candidates: request || starting || run ? candidatesFor(vm) : () => [],
      overQuota: context.quotas.checkFor(declared),
      isBeingSnapshotted: unsavedSnapshots.count(keyText(keyOf(vm))) > 0,
      snapshotHosts:
        origin && !root && !isForkedWorker
          ? [
              origin.hostName,
              ...origin.copies,
              ...placedForksOf(keyText(beside(vm, origin.name)))
                .flatMap(reservationsOf)
                .map((each) => each.hostName),
            ]
          : undefined,
      now: monotonicNow(clock),
      wallMs: clock.now(),
      knownMs: known.unchangedMs(vm.metadata.uid, ""),
      abandonedMs: keepAlive === undefined ? undefined : keepAlives.unchangedMs(vm.metadata.uid, keepAlive),
    };
  };
}
