// Runs that may still have a VMM somewhere, and yet can never write the VM's disks again.

import { isOnSharedStorage, isPausedPeer } from "../../../api/health.ts";
import { isDeleting } from "../../../api/meta.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { isPoweredOff } from "../host/availability.ts";

/** `host` is the run's host. The MicroVM must already be marked for deletion, so that a host which returns stops it. */
export function isFencedOff(
  microVM: MicroVM,
  host: Host | undefined,
  volumeOf: (disk: string) => Volume | undefined,
): boolean {
  if (!isDeleting(microVM)) return false;
  if (isPausedPeer(microVM)) return true;
  if (!host?.spec.fence || !isOnSharedStorage(microVM)) return false;
  if (isPoweredOff(host)) return true;
  return microVM.spec.disks.every(({ name, endpoint = "" }) => {
    const now = volumeOf(name)?.status?.longhorn?.endpoint;
    return now !== undefined && new URL(now).host !== new URL(endpoint).host;
  });
}
