// Making and growing Volumes.
import { aliasOf } from "../api/attached-volumes.ts";
import { VirtualMachines, Volumes } from "../api/kinds.ts";
import {
  conditionOf,
  controllerOf,
  isCurrent,
  isReady,
  type KubeObject,
  keyFor,
  type OwnerReference,
  ownedBy,
} from "../api/meta.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../api/v1alpha1/volume.ts";
import type { Api } from "../kube/client/api.ts";
import { wholeMebibytes } from "../system/quantity.ts";
import { checkOptions, HearthError, invalid } from "./errors.ts";
import { WAIT_OPTIONS, type WaitOptions, waitUntil } from "./lifecycle.ts";
import type { Session } from "./session.ts";
import { waitFor } from "./wait.ts";

export interface VolumeOptions extends WaitOptions {
  size: string;
  /** A MachineImage to start from. By default it is blank. */
  image?: string;
  hostName?: string;
  /** The Volume is deleted with this VM. */
  deleteWith?: VirtualMachine;
}

/** Reasons for waiting that only a person can remove. */
const HOPELESS = ["OverQuota", "TooSmall", "ImageNotFound", "ImageNotAllowed", "ImageFailed", "DiskFailed"];

/** A reference that has Kubernetes delete an object with its owner, and gives the owner no other say over it. */
export function sharedOwnership(owner: KubeObject): OwnerReference[] {
  return ownedBy(owner).map((reference) => ({ ...reference, controller: undefined }));
}

/** Resolves once it is Ready, or waits for its first VM to choose its host. One that can't be made is deleted again. */
export async function createVolume({ api, namespace }: Session, name: string, options: VolumeOptions): Promise<Volume> {
  checkOptions("createVolume", options, ["size", "image", "hostName", "deleteWith", ...WAIT_OPTIONS]);
  const { size, image, hostName, deleteWith } = options;
  const ownerReferences = deleteWith && sharedOwnership(deleteWith);
  const volume = await api.create(Volumes, {
    metadata: { name, namespace, ownerReferences },
    spec: { size, image, hostName },
  });
  const isMade = (latest: Volume): boolean => {
    const hasNoHost = conditionOf(latest.status, "Ready")?.reason === "NoHost";
    if (hasNoHost && hostName) throw new HearthError("Failed", `Volume "${name}": ${latest.status?.message}`);
    return isReady(latest) || hasNoHost;
  };
  return waitOnVolume(api, volume, isMade, options).catch(async (error) => {
    if (error instanceof HearthError) await api.delete(Volumes, volume);
    throw error;
  });
}

/** Growth that is refused is taken back. */
export async function growVolume(
  { api, namespace }: Session,
  name: string,
  size: string,
  options: WaitOptions,
): Promise<Volume> {
  const key = keyFor(name, namespace);
  const before = await api.get(Volumes, key);
  if (!before) throw new HearthError("NotFound", `there is no Volume "${name}"; "hearth get volumes" lists them`);
  const resize = (to: string): Promise<Volume> =>
    api.patch(Volumes, key, { metadata: { uid: before.metadata.uid }, spec: { size: to } });
  const owner = controllerOf(before, VirtualMachines);
  if (owner && !aliasOf(before))
    throw invalid(`Volume "${name}" is a root disk; use "hearth set ${owner.name} --disk ${size}"`);
  const holder = before.status?.holder
    ? await api.get(VirtualMachines, keyFor(before.status.holder, namespace))
    : undefined;
  const isGrown = ({ status }: Volume): boolean =>
    (status?.sizeBytes ?? status?.grantedBytes ?? 0) >= wholeMebibytes(size);
  if (isGrown(before)) return resize(size);

  const isGranted = ({ status }: Volume): boolean => (status?.grantedBytes ?? 0) >= wholeMebibytes(size);
  const granted = await waitOnVolume(api, await resize(size), isGranted, options).catch(async (error) => {
    if (error instanceof HearthError) await resize(before.spec.size);
    throw error;
  });
  if (holder?.status?.run && !holder.status.run.end && !(await followsGrowth(api, holder, options))) return granted;
  return waitOnVolume(api, granted, isGrown, options);
}

/** `vm` was read before the Volume was edited. Its run's digest of its Volumes changes once the guest has the new size. */
async function followsGrowth(api: Api, vm: VirtualMachine, options: WaitOptions): Promise<boolean> {
  const hasFollowed = ({ status }: VirtualMachine): boolean =>
    status?.run?.settings.volumes !== vm.status?.run?.settings.volumes;
  const isOver = (latest: VirtualMachine): boolean => {
    const applied = conditionOf(latest.status, "Applied");
    if (applied?.reason === "Failed") throw new HearthError("Failed", `VM "${vm.metadata.name}": ${applied.message}`);
    const waits = applied?.status === "False" && applied.reason !== "Applying";
    return (
      hasFollowed(latest) ||
      waits ||
      conditionOf(latest.status, "RestartRequired")?.message?.includes("volumes") === true
    );
  };
  return hasFollowed(await waitUntil(api, vm, isOver, options));
}

async function waitOnVolume(
  api: Api,
  volume: Volume,
  done: (latest: Volume) => boolean,
  { signal, onProgress }: WaitOptions,
): Promise<Volume> {
  const subject = `Volume "${volume.metadata.name}"`;
  const isOver = (latest: Volume | undefined): boolean => {
    if (!latest) throw new HearthError("Deleted", `${subject} was deleted`);
    if (!isCurrent(latest)) return false;
    const problem = latest.status?.conditions?.find(
      ({ type, status, reason }) => HOPELESS.includes(reason) || (type === "Provisioned" && status === "False"),
    );
    if (problem) throw new HearthError("Failed", `${subject}: ${problem.message}`);
    if (latest.status?.message) onProgress?.(latest.status.message);
    return done(latest);
  };
  return (await waitFor(api, Volumes, volume, isOver, signal)) as Volume;
}
