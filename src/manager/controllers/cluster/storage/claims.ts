// The life of a PersistentVolumeClaim's storage: a Volume, and a PersistentVolume that names its disk in the worker.
import { conditionOf, isDeleting, isReady } from "../../../../api/meta.ts";
import { ANNOTATIONS } from "../../../../api/names.ts";
import { PROVISIONER, STORAGE_CLASS } from "../../../../api/tenant-names.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { warning } from "../../../../kube/runtime/events.ts";
import { GIB, MIB, parseQuantity, wholeMebibytes } from "../../../../system/quantity.ts";
import type { PersistentVolume, StorageClass, VolumeClaim } from "../tenant/kinds.ts";
import type { TenantDecision } from "../tenant/loop.ts";

/** Each is a label on every worker of its host. */
const MOST_VOLUMES = 250;
/** The least on which ext4 has room for data, and the most that a Volume can be. */
const SIZE_BYTES = { least: 16 * MIB, most: 16_384 * GIB };
const ONE_NODE = ["ReadWriteOnce", "ReadWriteOncePod"];

export interface ObservedClaims {
  claims: VolumeClaim[];
  classes: StorageClass[];
  persistentVolumes: PersistentVolume[];
  /** By the names of their PersistentVolumes. */
  volumes: Map<string, Volume>;
  /** Where a new Volume belongs, for a pod on this node or for none yet. */
  hostFor(node: string | undefined): string | undefined;
  /** The size of a Volume's disk, as any guest that has it knows. */
  sizeInUse(volume: Volume): number;
}

export type ClaimAction =
  | { do: "createVolume"; name: string; sizeBytes: number; hostName: string }
  | { do: "createPersistentVolume"; name: string; volume: Volume; claim: VolumeClaim; storageClass: StorageClass }
  | { do: "notePolicy"; volume: Volume; policy: string }
  | { do: "growVolume"; volume: Volume; sizeBytes: number }
  | { do: "setCapacity"; persistentVolume: PersistentVolume; sizeBytes: number }
  | { do: "deleteVolume"; volume: Volume }
  | { do: "deletePersistentVolume" | "releasePersistentVolume"; persistentVolume: PersistentVolume }
  | { do: "reschedule"; claim: VolumeClaim };

type ClaimDecision = TenantDecision<ClaimAction>;

const doing = (...actions: ClaimAction[]): ClaimDecision => ({ actions, notices: [] });
const telling = (about: VolumeClaim, reason: string, message: string): ClaimDecision => ({
  actions: [],
  notices: [{ about, ...warning(reason, message) }],
});

export function isProvisionedHere({ metadata }: PersistentVolume): boolean {
  return metadata.finalizers?.includes(PROVISIONER) ?? false;
}

/** The class of an unbound claim, if hearth provisions for it. */
export function ownClassOf({ spec }: VolumeClaim, classes: StorageClass[]): StorageClass | undefined {
  if (spec.volumeName) return undefined;
  return classes.find(
    ({ metadata, provisioner }) => metadata.name === spec.storageClassName && provisioner === PROVISIONER,
  );
}

/** Unset until a PersistentVolume has been seen for it. No worker gets the Volume before that. */
export function policyOf({ metadata }: Volume): string | undefined {
  return metadata.annotations?.[ANNOTATIONS.reclaimPolicy];
}

const nameFor = ({ metadata }: VolumeClaim): string => `pvc-${metadata.uid}`;

function bytesOf(quantity = "0"): number {
  return Math.max(SIZE_BYTES.least, Math.ceil(parseQuantity(quantity) / 1000 / MIB) * MIB);
}

export function decideClaims(observed: ObservedClaims): ClaimDecision {
  const { claims, classes, persistentVolumes, volumes } = observed;
  const byUID = new Map(claims.map((claim) => [claim.metadata.uid, claim]));
  const made = new Set(persistentVolumes.map(({ metadata }) => metadata.name));
  const waiting = new Set<string>();
  const decisions: ClaimDecision[] = [];
  let count = volumes.size;
  for (const claim of claims) {
    const storageClass = ownClassOf(claim, classes);
    if (!storageClass || isDeleting(claim) || made.has(nameFor(claim))) continue;
    waiting.add(nameFor(claim));
    const decision = provision(claim, storageClass, observed, count);
    if (decision.actions[0]?.do === "createVolume") count++;
    decisions.push(decision);
  }
  for (const persistentVolume of persistentVolumes.filter(isProvisionedHere))
    decisions.push(maintain(persistentVolume, byUID.get(persistentVolume.spec.claimRef?.uid ?? ""), observed));
  // Only a Volume that never held data goes merely because nothing names it.
  const named = new Set([...made, ...waiting, ...claims.flatMap(({ spec }) => spec.volumeName ?? [])]);
  for (const [name, volume] of volumes)
    if (!named.has(name) && !policyOf(volume) && !isDeleting(volume))
      decisions.push(doing({ do: "deleteVolume", volume }));
  return { actions: decisions.flatMap(({ actions }) => actions), notices: decisions.flatMap(({ notices }) => notices) };
}

function provision(
  claim: VolumeClaim,
  storageClass: StorageClass,
  observed: ObservedClaims,
  count: number,
): ClaimDecision {
  const refuse = (message: string): ClaimDecision => telling(claim, "ProvisioningFailed", message);
  const refusal = whyRefused(claim, storageClass);
  if (refusal) return refuse(refusal);
  const name = nameFor(claim);
  const volume = observed.volumes.get(name);
  if (volume && isReady(volume) && !isDeleting(volume))
    return doing({ do: "createPersistentVolume", name, volume, claim, storageClass });
  if (volume) {
    const problem = problemOf(volume);
    return problem ? refuse(problem) : doing();
  }
  if (!claim.selectedNode && storageClass.volumeBindingMode === "WaitForFirstConsumer") return doing();
  if (count >= MOST_VOLUMES) return refuse(`a Cluster can have ${MOST_VOLUMES} Volumes`);
  const hostName = observed.hostFor(claim.selectedNode);
  if (!hostName) {
    const { notices } = refuse(
      `${claim.selectedNode} can't attach a Volume; a class needs the allowedTopologies of "${STORAGE_CLASS}"`,
    );
    return { notices, actions: [{ do: "reschedule", claim }] };
  }
  return doing({ do: "createVolume", name, hostName, sizeBytes: bytesOf(claim.spec.resources?.requests?.storage) });
}

export function whyRefused({ spec }: VolumeClaim, { parameters = {} }: StorageClass): string | undefined {
  const shared = spec.accessModes?.find((mode) => !ONE_NODE.includes(mode));
  if (shared) return `a Volume is on one worker at a time, so it can't be ${shared}`;
  if (spec.dataSourceRef) return "a claim can't be filled from a data source";
  if (spec.selector) return "a claim with a selector can't be provisioned";
  if (bytesOf(spec.resources?.requests?.storage) > SIZE_BYTES.most) return "a Volume can have 16Ti at most";
  return Object.keys(parameters).length > 0 ? "its StorageClass may have no parameters" : undefined;
}

function problemOf({ metadata, status }: Volume): string | undefined {
  const provisioned = conditionOf(status, "Provisioned");
  const problem = provisioned?.status === "False" ? provisioned.message : status?.phase === "Failed" && status.message;
  return problem ? `Volume "${metadata.name}": ${problem}` : undefined;
}

function maintain(
  persistentVolume: PersistentVolume,
  claim: VolumeClaim | undefined,
  observed: ObservedClaims,
): ClaimDecision {
  const { metadata, spec, status } = persistentVolume;
  const volume = observed.volumes.get(metadata.name);
  const policy = spec.persistentVolumeReclaimPolicy ?? "Retain";
  const isGoing = isDeleting(persistentVolume) && !claim && status?.phase !== "Bound";
  if (volume && policyOf(volume) !== policy) return doing({ do: "notePolicy", volume, policy });
  if (policy === "Delete" && (isGoing || (status?.phase === "Released" && !claim))) {
    // It stays until its last worker has let go of it.
    if (volume)
      return isDeleting(volume) || volume.status?.namedBy?.length ? doing() : doing({ do: "deleteVolume", volume });
    return doing({ do: isGoing ? "releasePersistentVolume" : "deletePersistentVolume", persistentVolume });
  }
  if (isGoing) return doing({ do: "releasePersistentVolume", persistentVolume });
  if (!claim) return doing();
  return volume
    ? grow(persistentVolume, claim, volume, observed)
    : telling(claim, "VolumeLost", "its Volume was deleted");
}

/** The kubelet grows the filesystem once the capacity has risen, so the guest must have seen the new size by then. */
function grow(
  persistentVolume: PersistentVolume,
  claim: VolumeClaim,
  volume: Volume,
  observed: ObservedClaims,
): ClaimDecision {
  const sizeBytes = bytesOf(claim.spec.resources?.requests?.storage);
  if (sizeBytes <= bytesOf(persistentVolume.spec.capacity?.storage)) return doing();
  if (sizeBytes > SIZE_BYTES.most) return telling(claim, "VolumeResizeFailed", "a Volume can have 16Ti at most");
  if (observed.sizeInUse(volume) >= sizeBytes) return doing({ do: "setCapacity", persistentVolume, sizeBytes });
  // A request that was refused may be lowered again.
  if (wholeMebibytes(volume.spec.size) !== sizeBytes) return doing({ do: "growVolume", volume, sizeBytes });
  const problem = problemOf(volume);
  return problem ? telling(claim, "VolumeResizeFailed", problem) : doing();
}
