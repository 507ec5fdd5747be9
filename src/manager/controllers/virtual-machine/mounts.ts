// Whether a VM's mounts can be made.
import { nameInGuest } from "../../../api/attached-volumes.ts";
import type { Blocker } from "../../../api/blocker.ts";
import { ownerOf } from "../../../api/mounts.ts";
import type { Mount } from "../../../api/v1alpha1/guest.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { ObservedVM } from "./observe.ts";

/** The microvm machine has 24 places for devices, and hearth takes 8 of them. */
const MOST_VOLUMES_AND_FOLDERS = 16;

export function mountBlocker({ vm, volumes }: Pick<ObservedVM, "vm" | "volumes">): Blocker | undefined {
  const { mounts = [], volumes: named = [] } = vm.spec;
  const known = [...named, ...volumes.map(nameInGuest), ...(vm.status?.ownVolumes ?? []).map(({ copyOf }) => copyOf)];
  const stray = mounts.find(({ volume }) => volume && !known.includes(volume));
  if (stray) {
    const message = `spec.mounts has Volume "${stray.volume}" at ${stray.path}, but spec.volumes does not name it`;
    return { reason: "VolumeNotFound", message };
  }
  if (named.length + mounts.filter(({ folder }) => folder).length <= MOST_VOLUMES_AND_FOLDERS) return undefined;
  return { reason: "Unsupported", message: `a VM can have ${MOST_VOLUMES_AND_FOLDERS} Volumes and folders in all` };
}

/** As a run is given them. */
export function volumeMountsOf({ spec }: VirtualMachine): Mount[] | undefined {
  const mounts = (spec.mounts ?? []).flatMap((mount) => (mount.volume ? { ...mount, uid: ownerOf(mount, spec) } : []));
  return mounts.length > 0 ? mounts : undefined;
}
