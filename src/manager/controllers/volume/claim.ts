// A VM holds a Volume by an annotation on the Volume. Only that VM's reconciles set and clear the annotation, each by
// compare-and-swap, so two VMs can't both hold the Volume.
import { Volumes } from "../../../api/kinds.ts";
import { keyOf } from "../../../api/meta.ts";
import { ANNOTATIONS } from "../../../api/names.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { Api } from "../../../kube/client/api.ts";

export interface Claim {
  name: string;
  uid: string;
  /** Where the VM is to run, for a Volume that has no host yet. */
  hostName: string;
}

export function claimOn(volume: Volume): Claim | undefined {
  const [name, uid, hostName] = volume.metadata.annotations?.[ANNOTATIONS.claim]?.split("/") ?? [];
  return name && uid && hostName ? { name, uid, hostName } : undefined;
}

export function setClaim(api: Api, volume: Volume, claim: Claim | undefined): Promise<Volume> {
  const annotations = { [ANNOTATIONS.claim]: claim ? `${claim.name}/${claim.uid}/${claim.hostName}` : null };
  const { resourceVersion } = volume.metadata;
  return api.patch(Volumes, keyOf(volume), { metadata: { resourceVersion, annotations } });
}
