// What a VirtualMachine with fromSnapshot takes from its Snapshot.

import type { Blocker } from "../../../api/blocker.ts";
import { isUnreachable } from "../../../api/health.ts";
import { STARTER_IMAGE } from "../../../api/names.ts";
import type { Vmm } from "../../../api/v1alpha1/guest.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import { CAPABILITIES } from "../../../vmm/capabilities.ts";
import { isBlocker } from "../../blocker.ts";
import type { Needs } from "../../scheduler/place.ts";
import { lackOfLayers, type UsableSnapshot } from "../snapshot/usable.ts";
import type { ObservedVM } from "./observe.ts";

export function forkBlocker(
  { vm, origin, connectivity }: Pick<ObservedVM, "vm" | "origin" | "connectivity">,
  vmm: Vmm,
): Blocker | undefined {
  const { spec } = vm;
  if (!origin || vm.status?.rollback?.phase === "Resuming") return undefined;
  const refuse = (why: string): Blocker => ({ reason: "Unsupported", message: `Snapshot "${origin.name}" ${why}` });
  if (spec.image !== STARTER_IMAGE && spec.image !== origin.image)
    return refuse(`began with image "${origin.image}"; create the VM again without spec.image`);
  if (!origin.machine) return undefined;
  if (spec.root.driver !== "local")
    return refuse("holds a running guest, whose forks need a local root; fork a Snapshot of its disks alone");
  if (vmm !== origin.machine.vmm)
    return refuse(`was saved by ${origin.machine.vmm}; create the VM again without spec.vmm`);
  if (spec.userData || spec.userDataSecret)
    return refuse("holds a running guest, so there is no first boot for user data; remove it");
  const bridged = !isBlocker(connectivity) && connectivity.network?.bridge;
  return bridged ? refuse("holds a running guest, which can't ask a LAN's DHCP for a new address") : undefined;
}

/** A fork goes to a host that has its Snapshot if one has capacity, and else to any that can be given a copy. */
export function forkNeeds(
  { hostNamed, snapshotHosts }: Pick<ObservedVM, "hostNamed" | "snapshotHosts">,
  origin: UsableSnapshot,
): Pick<Needs, "preferred" | "lacks"> {
  const holders = [origin.hostName, ...origin.copies];
  const source = hostNamed(origin.hostName);
  function lacks(host: Host): string | undefined {
    if (holders.includes(host.metadata.name)) return restoreMismatch(origin, host);
    if (origin.volumes.length > 0 && !host.status?.layeredDisks)
      return "must be upgraded before it can copy a Snapshot's Volumes";
    if (origin.machine && !origin.machine.platform)
      return `can't be compared with the host that saved Snapshot "${origin.name}"`;
    if (!source || isUnreachable(source))
      return `lacks Snapshot "${origin.name}", and host "${origin.hostName}" is not there to give it`;
    return lackOfLayers([origin.content], host) ?? restoreMismatch(origin, host);
  }
  return { preferred: snapshotHosts, lacks };
}

/** Why a host can't restore the saved guest, as words that follow its name. */
export function restoreMismatch({ machine, name }: UsableSnapshot, { status }: Host): string | undefined {
  const saved = machine?.platform;
  if (!saved || !status?.platform) return undefined;
  const mismatch = CAPABILITIES[machine.vmm].restoreMismatch(saved, { ...status, platform: status.platform });
  return mismatch && `can't restore Snapshot "${name}": it ${mismatch}`;
}
