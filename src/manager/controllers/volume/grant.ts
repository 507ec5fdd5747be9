// A Volume is made, and grows, only to the size that its namespace's quota has granted it.

import type { Blocker } from "../../../api/blocker.ts";
import { useOfVolume } from "../../../api/quota.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { wholeMebibytes } from "../../../system/quantity.ts";
import type { ObservedVolume } from "./observe.ts";

export function lacksGrant(volume: Volume): boolean {
  return useOfVolume(volume).storage < wholeMebibytes(volume.spec.size);
}

/** With a refusal, the grant stays as it was. */
export function decideGrant({ volume, overQuota }: Pick<ObservedVolume, "volume" | "overQuota">): {
  grantedBytes: number;
  refusal?: Blocker;
} {
  const held = useOfVolume(volume).storage;
  const wanted = wholeMebibytes(volume.spec.size);
  const refusal = overQuota({ storage: wanted - held });
  return { grantedBytes: refusal ? held : wanted, refusal };
}
