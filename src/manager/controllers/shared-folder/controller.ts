// Says who uses each SharedFolder, and deletes one that was offered to a single VM once that VM no longer has it.
import { SharedFolders, VirtualMachines } from "../../../api/kinds.ts";
import { condition, isDeleting, keyFor } from "../../../api/meta.ts";
import { foldersInUse } from "../../../api/shares-folders.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { SharedFolder, SharedFolderStatus } from "../../../api/v1alpha1/shared-folder.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { keyIn } from "../../../api/workspaces.ts";
import { type Decision, type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { UnchangedTimer } from "../../../kube/runtime/deadline.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";
import { mayMount, referenceTo } from "./usable.ts";

/** "hearth run --mount" makes the folder first, and its VM a moment later. */
const AWAITS_VM_MS = 60_000;

interface ObservedFolder {
  folder: SharedFolder;
  hostExists: boolean;
  /** The VMs that name it and may mount it. For a folder of one VM's, a live read has confirmed that there is none. */
  users: VirtualMachine[];
  /** How long this manager has known it. */
  knownMs: number;
}

export function decideSharedFolder(observed: ObservedFolder): Decision<SharedFolderStatus, "delete"> {
  const { folder, hostExists, users, knownMs } = observed;
  const message = hostExists ? undefined : `there is no host "${folder.spec.hostName}"`;
  const status: SharedFolderStatus = {
    virtualMachineUID: folder.spec.virtualMachine && (folder.status?.virtualMachineUID ?? users[0]?.metadata.uid),
    usedBy: usedBy(users.map((vm) => `VM "${referenceTo(vm)}"`)),
    message,
    conditions: [condition("Ready", hostExists, hostExists ? "Ready" : "NoHost", message)],
  };
  if (!folder.spec.virtualMachine || users.length > 0) return { status };
  const leftMs = status.virtualMachineUID ? 0 : AWAITS_VM_MS - knownMs;
  return leftMs > 0 ? { status, recheckMs: leftMs } : { status, actions: ["delete"] };
}

export function startSharedFolderController(context: ManagerContext): RunningController {
  const { api, vms, hosts, sharedFolders } = context;
  const naming = vms.index(foldersInUse);
  const known = new UnchangedTimer(context.clock);

  async function observe(folder: SharedFolder): Promise<ObservedFolder> {
    const { name, uid } = folder.metadata;
    const isUser = (vm: VirtualMachine): boolean =>
      !isDeleting(vm) && foldersInUse(vm).includes(name) && mayMount(folder, vm);
    const cached = naming(name).filter(isUser);
    const [namespace = "", vmName] = folder.spec.virtualMachine?.split("/") ?? [];
    const live = vmName && cached.length === 0 ? await api.get(VirtualMachines, keyIn(namespace, vmName)) : undefined;
    return {
      folder,
      hostExists: (await getConfirmed(api, hosts, keyFor(folder.spec.hostName))) !== undefined,
      users: live && isUser(live) ? [live] : cached,
      knownMs: known.unchangedMs(uid, ""),
    };
  }

  const controller = startController(context, {
    cache: sharedFolders,
    observe,
    decide: decideSharedFolder,
    act: (_action: "delete", folder) => api.delete(SharedFolders, folder),
  });
  sharedFolders.onChange((folder, _previous, gone) => gone && known.forget(folder.metadata.uid));
  vms.onChange((vm, previous, gone) => {
    const before = previous ? foldersInUse(previous) : [];
    const now = foldersInUse(vm);
    const isSame = previous?.metadata.uid === vm.metadata.uid && before.join() === now.join();
    if (gone || isDeleting(vm) || !isSame) for (const name of [...before, ...now]) controller.enqueue(keyFor(name));
  });
  hosts.onChange((_host, previous, gone) => (gone || !previous) && controller.enqueueAll());
  return controller;
}
