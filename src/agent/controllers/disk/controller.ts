import { diskID } from "../../../api/host-names.ts";
import { secretBytes } from "../../../api/kinds.ts";
import { beside, isDeleting, keyFor, keyOf } from "../../../api/meta.ts";
import { DOCKER_CONFIG, FINALIZERS } from "../../../api/names.ts";
import type { Disk, DiskSnapshot } from "../../../api/v1alpha1/disk.ts";
import { ImageRefused } from "../../../image/job.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import type { AgentContext } from "../../context.ts";
import { observeHold } from "../../host/hold.ts";
import { type DiskAction, decideDisk, type ObservedDisk } from "./decide.ts";
import { holderOf, isBeingCopied, isBeingRolledBack, planHolding, refuseIfHandedOver } from "./holder.ts";
import { createImports } from "./imports.ts";
import type { Job } from "./job.ts";
import { type Capture, sourcesOf } from "./snapshot.ts";
import { awaitsRollback } from "./volume.ts";

export function startDiskController(context: AgentContext): RunningController {
  const { diskStore, runs, disks, secrets } = context;
  const imports = createImports(context, (disk) => controller.enqueue(keyOf(disk)));

  const sandboxedOn = context.processes.index(({ spec }) => [spec.sandbox?.disk]);

  function loginOf(disk: Disk): Buffer | undefined {
    const pullSecret = disk.spec.image?.pullSecret;
    const secret = pullSecret ? secrets.get(beside(disk, pullSecret)) : undefined;
    return secret && secretBytes(secret, DOCKER_CONFIG);
  }

  async function awaited(disk: Disk): Promise<string | undefined> {
    const { pullSecret, fromDisk } = disk.spec.image ?? {};
    if (pullSecret && !loginOf(disk)) return "waiting for the registry login";
    if (fromDisk && (await holderOf(context, fromDisk))) return "waiting for the VM to be stopped";
    if (disk.spec.volume?.rollback && isBeingCopied(context, disk.metadata.name)) return "waiting while it is copied";
    return undefined;
  }

  async function observe(disk: Disk, failure: string | undefined): Promise<ObservedDisk> {
    // Read the import before the record, so that an import that ends meanwhile shows in one of the two.
    const importing = imports.stateOf(disk);
    const record = await diskStore.read(diskID(disk));
    const isInspected = record && !isDeleting(disk) && !awaitsRollback(disk, record);
    return {
      disk,
      importing,
      failure,
      record,
      ...(isInspected && (await diskStore.inspect(diskID(disk), record, disk.spec))),
      holder: await holderOf(context, disk.metadata.name),
      isBeingCopied: isBeingCopied(context, disk.metadata.name),
      process: sandboxedOn(disk.metadata.name)[0]?.metadata.name,
      hold: await observeHold(context),
      awaiting: await awaited(disk),
    };
  }

  /** A rollback waits for the copies that have begun, so a copy must not wait for it. */
  async function refuseIfRolledBack(sources: string[]): Promise<void> {
    for (const name of sources) {
      if (await isBeingRolledBack(context, name)) throw new ImageRefused("the VM was being rolled back");
    }
  }

  async function captureFor(snapshot: DiskSnapshot, { signal }: Job): Promise<Capture> {
    const { disk, microVM, like } = snapshot;
    const sources = sourcesOf(snapshot);
    await refuseIfRolledBack(sources);
    const plan = await planHolding(context, disk);
    for (const name of sources) {
      if ((await planHolding(context, name))?.id !== plan?.id)
        throw new ImageRefused("the VM's Volumes changed before they were saved");
    }
    if (microVM && plan && plan.disks.length !== sources.length)
      throw new ImageRefused("the VM's Volumes changed before they were saved");
    if (!plan || (microVM && plan.microVM !== microVM)) return undefined;
    const options = { disks: sources, isOnKit: like.boot === "kit", memory: microVM !== undefined, signal };
    return { tree: plan.tree, save: (into) => runs.save(plan.id, { ...options, into }) };
  }

  async function act(action: DiskAction, disk: Disk): Promise<void> {
    const id = diskID(disk);
    const { name } = disk.metadata;
    const { volume, image, snapshot, folder } = disk.spec;
    const { arrival, remote } = volume ?? {};
    if (action === "remove") return imports.end(disk).then(() => diskStore.remove(id));
    if (action === "shareBase") return diskStore.shareBase(id);
    if (action === "retry") return imports.end(disk);
    if (folder && action === "changePrograms")
      return imports.begin(disk, (job) => diskStore.changePrograms(id, folder.kubernetes, job));
    if (folder?.arrival?.from && action === "receiveFolder") {
      const { move, from } = folder.arrival;
      return imports.begin(disk, (job) => diskStore.receiveFolder(id, { move, from }, job));
    }
    if (folder) return diskStore.createFolder(id, name);
    const copyOf = snapshot?.copyOf;
    if (copyOf) return imports.begin(disk, (job) => diskStore.receiveSnapshot(id, name, copyOf, job));
    if (snapshot)
      return imports.begin(disk, async (job) => {
        const confirm = (): Promise<void> => refuseIfHandedOver(context, sourcesOf(snapshot));
        await diskStore.saveSnapshot(id, name, snapshot, await captureFor(snapshot, job), { ...job, confirm });
      });
    if (!volume)
      return imports.begin(disk, async (job) => {
        const sources = image?.fromDisk ? [image.fromDisk] : [];
        await refuseIfRolledBack(sources);
        const confirm = (): Promise<void> => refuseIfHandedOver(context, sources);
        await diskStore.importImage(id, name, { ...image, dockerConfig: loginOf(disk) }, { ...job, confirm });
      });
    if (action === "rollBack") return imports.begin(disk, (job) => diskStore.rollBack(id, volume, job));
    if (remote) {
      const existing = volume.existing || disk.status?.sizeBytes !== undefined;
      return imports.begin(disk, (job) =>
        diskStore.connectVolume(id, name, { ...volume, existing }, remote.endpoint, job),
      );
    }
    if (action === "grow") return diskStore.grow(id, volume.sizeBytes);
    if (arrival) return imports.begin(disk, (job) => diskStore.receiveVolume(id, name, volume, arrival, job));
    return diskStore.createVolume(id, name, volume);
  }

  const controller = startController(context, {
    cache: disks,
    finalizer: FINALIZERS.disk,
    concurrency: Number.POSITIVE_INFINITY,
    observe,
    decide: decideDisk,
    act,
  });
  const copying = disks.index(({ spec }) => [spec.image?.fromDisk]);
  const enqueueAbout = (name: string): void => {
    controller.enqueue(keyFor(name, context.namespace));
    for (const copy of copying(name)) controller.enqueue(keyOf(copy));
  };
  runs.onReleased((plan) => plan.disks.forEach(enqueueAbout));
  context.microVMs.onChange(({ spec, status }) => {
    if (status?.lostReason) for (const { name } of spec.disks) enqueueAbout(name);
  });
  context.processes.onChange(({ spec }, _previous, gone) => gone && spec.sandbox && enqueueAbout(spec.sandbox.disk));
  secrets.onChange(({ metadata }) => enqueueAbout(metadata.name));
  disks.onChange((disk, previous, gone) => {
    const moved = previous && previous.spec.volume?.remote?.endpoint !== disk.spec.volume?.remote?.endpoint;
    const isOtherVersion = previous && previous.spec.folder?.kubernetes !== disk.spec.folder?.kubernetes;
    if (gone || moved || isOtherVersion) void imports.end(disk).then(() => controller.enqueue(keyOf(disk)));
  });
  return controller;
}
