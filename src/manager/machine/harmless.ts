// Runs that may still have a VMM somewhere, and yet can never write the VM's disks again.
import type { Host } from "../../api/host.ts";
import { isDeleting } from "../../api/meta.ts";
import type { MicroVM } from "../../api/microvm.ts";
import type { Volume } from "../../api/volume.ts";
import { isPoweredOff } from "../host/availability.ts";

export function isOnSharedStorage({ spec }: MicroVM): boolean {
  return spec.disks.every(({ endpoint }) => endpoint);
}

/** `host` is the run's. Its deletion comes first, so that a host which returns stops it. */
export function isHarmless(
  microVM: MicroVM,
  host: Host | undefined,
  volumeOf: (disk: string) => Volume | undefined,
): boolean {
  const { incoming, outgoing, disks } = microVM.spec;
  if (!isDeleting(microVM)) return false;
  // The paused ends of a migration that was settled against them.
  if (incoming && !incoming.resume) return true;
  if (outgoing && microVM.status?.transfer?.stage === "Sent") return true;
  if (!host?.spec.fence || !isOnSharedStorage(microVM)) return false;
  if (isPoweredOff(host)) return true;
  return disks.every(({ name, endpoint = "" }) => {
    const now = volumeOf(name)?.status?.longhorn?.endpoint;
    return now !== undefined && new URL(now).host !== new URL(endpoint).host;
  });
}
