// Which SharedFolders a VM may mount.
import type { Blocker } from "../../../api/blocker.ts";
import { isDeleting, type KubeObject, keyFor } from "../../../api/meta.ts";
import { ownerOf } from "../../../api/mounts.ts";
import type { RunFolder } from "../../../api/v1alpha1/microvm.ts";
import type { SharedFolder } from "../../../api/v1alpha1/shared-folder.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";

/** A VM's folders, as its run is given them. They are all on one host. */
export interface Shares {
  hostName?: string;
  folders: RunFolder[];
}

export function isOfferedTo({ spec }: SharedFolder, user: KubeObject): boolean {
  return spec.namespaces?.some((name) => name === "*" || name === fullNamespace(user)) ?? false;
}

export function referenceTo(vm: VirtualMachine): string {
  return `${fullNamespace(vm)}/${vm.metadata.name}`;
}

export function mayMount(folder: SharedFolder, vm: VirtualMachine): boolean {
  const { virtualMachineUID = vm.metadata.uid } = folder.status ?? {};
  return (
    isOfferedTo(folder, vm) || (folder.spec.virtualMachine === referenceTo(vm) && virtualMachineUID === vm.metadata.uid)
  );
}

export async function sharesOf({ api, sharedFolders }: ManagerContext, vm: VirtualMachine): Promise<Shares | Blocker> {
  const shares: Shares = { folders: [] };
  for (const mount of vm.spec.mounts ?? []) {
    if (!mount.folder) continue;
    const subject = `SharedFolder "${mount.folder}"`;
    const folder = await getConfirmed(api, sharedFolders, keyFor(mount.folder));
    if (!folder || isDeleting(folder)) return { reason: "FolderNotFound", message: `${subject} does not exist` };
    if (!mayMount(folder, vm)) {
      const why = folder.spec.virtualMachine
        ? "was offered to another VM alone"
        : `does not list ${fullNamespace(vm)} in its spec.namespaces`;
      return { reason: "FolderNotAllowed", message: `${subject} ${why}; ask an administrator` };
    }
    const { hostName, path, readOnly } = folder.spec;
    shares.hostName ??= hostName;
    if (hostName !== shares.hostName) {
      const message = `${subject} is on host "${hostName}", and another of its folders on "${shares.hostName}"`;
      return { reason: "Unsupported", message };
    }
    shares.folders.push({
      hostPath: path,
      path: mount.path,
      readOnly: readOnly || mount.readOnly === true,
      uid: ownerOf(mount, vm.spec),
    });
  }
  return shares;
}
