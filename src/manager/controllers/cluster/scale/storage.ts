// Which workers a pod's PersistentVolumeClaims allow.
import { isProvisionedHere, ownClassOf, whyRefused } from "../storage/claims.ts";
import { claimNamesOf, type PersistentVolume, type Pod, type StorageClass, type VolumeClaim } from "../tenant/kinds.ts";
import { type Bin, type Reach, selects } from "./fit.ts";

export interface Storage {
  volumes: PersistentVolume[];
  volumeClaims: VolumeClaim[];
  classes: StorageClass[];
  /** The host of the Volume behind each of hearth's PersistentVolumes. */
  volumeHosts: Record<string, string | undefined>;
}

export interface StorageNeed {
  /** Set if the pod has one of hearth's Volumes, or is to get one. */
  reach?: Reach;
  whyUnmet(bin: Bin): string | undefined;
}

export function storageNeedOf(pod: Pod, storage: Storage): StorageNeed {
  const needs = claimNamesOf(pod).map((name) => needOfClaim(pod, name, storage));
  const reaches = needs.flatMap(({ reach }) => reach ?? []);
  const hosts = [...new Set(reaches.flatMap(({ hostName }) => hostName ?? []))];
  if (hosts.length > 1) return { whyUnmet: () => "its Volumes are on different hosts" };
  return {
    reach: reaches.length > 0 ? { hostName: hosts[0] } : undefined,
    whyUnmet: (bin) => needs.map(({ whyUnmet }) => whyUnmet(bin)).find(Boolean),
  };
}

function needOfClaim({ metadata }: Pod, name: string, storage: Storage): StorageNeed {
  const never = (why: string): StorageNeed => ({ whyUnmet: () => `its PersistentVolumeClaim "${name}" ${why}` });
  const attachedOn = (hostName: string | undefined): StorageNeed => ({
    reach: { hostName },
    whyUnmet: ({ reach }) =>
      reach && (!hostName || !reach.hostName || reach.hostName === hostName) ? undefined : "its Volume is out of reach",
  });
  const claim = storage.volumeClaims.find(
    (each) => each.metadata.name === name && each.metadata.namespace === metadata.namespace,
  );
  if (!claim?.spec.volumeName && !claim?.spec.storageClassName) return never("has no volume or class");
  const ownClass = ownClassOf(claim, storage.classes);
  const refusal = ownClass && whyRefused(claim, ownClass);
  if (ownClass) return refusal ? never(`is refused: ${refusal}`) : attachedOn(undefined);
  const volume = storage.volumes.find((each) => each.metadata.name === claim.spec.volumeName);
  if (volume && isProvisionedHere(volume)) {
    const hostName = storage.volumeHosts[volume.metadata.name];
    return hostName ? attachedOn(hostName) : never("has lost its Volume");
  }
  const tied = never("is tied to other nodes");
  return { whyUnmet: (bin) => (selects(volume?.spec.nodeAffinity?.required, bin) ? undefined : tied.whyUnmet(bin)) };
}

/** Whether a PersistentVolume that is in use, or was kept after use, is tied to this node and could be on no new one. */
export function hasLocalData(bin: Bin, blank: Bin, { volumes }: Storage): boolean {
  return volumes.some((volume) => {
    const selector = volume.spec.nodeAffinity?.required;
    const isUsed = volume.status?.phase !== "Available";
    return isUsed && !isProvisionedHere(volume) && selects(selector, bin) && !selects(selector, blank);
  });
}
