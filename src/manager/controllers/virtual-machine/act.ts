import { Disks, MicroVMs, type Secret, Secrets, Snapshots, VirtualMachines, Volumes } from "../../../api/kinds.ts";
import { beside, keyOf, ownedBy } from "../../../api/meta.ts";
import { FINALIZERS, hostNamespace, parentLink, RUN_SECRET, sshSecretName } from "../../../api/names.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { Api } from "../../../kube/client/api.ts";
import type { Runtime } from "../../../kube/runtime/runtime.ts";
import { setClaim } from "../volume/claim.ts";
import type { VMAction } from "./decision.ts";
import { actOnMigration } from "./migration/act.ts";
import { rootName } from "./observe.ts";
import { generateSshSecretData } from "./ssh-keys.ts";

export async function actOnVM(runtime: Runtime, action: VMAction, vm: VirtualMachine): Promise<unknown> {
  const { api } = runtime;
  const { workspace } = vm;
  const owned = { namespace: vm.metadata.namespace, ownerReferences: ownedBy(vm), ...parentLink(vm) };
  const createVolume = (name: string, spec: Partial<Volume["spec"]>): Promise<Volume> =>
    api.create(Volumes, { workspace, metadata: { name, ...owned, finalizers: [FINALIZERS.volume] }, spec });
  switch (action.do) {
    case "inherit":
      return api.patch(VirtualMachines, keyOf(vm), {
        metadata: { resourceVersion: vm.metadata.resourceVersion },
        spec: action.spec,
      });
    case "createSecret":
      return api.create(Secrets, {
        workspace,
        metadata: { name: sshSecretName(vm), ...owned },
        data: generateSshSecretData(),
      });
    case "createRoot":
      return createVolume(rootName(vm), action.spec);
    case "createVolume":
      return createVolume(action.name, action.spec);
    case "rollBackDisk": {
      // A late write from a deposed manager must not roll back a disk that is in use again.
      const metadata = { resourceVersion: action.disk.metadata.resourceVersion };
      const { base, rollback } = action.volume;
      // A merge would keep these fields of the earlier base.
      const whole = { ...base, parent: base?.parent ?? null, modules: base?.modules ?? null };
      return api.patch(Disks, keyOf(action.disk), { metadata, spec: { volume: { base: whole, rollback } } });
    }
    case "resizeRoot":
      return api.patch(Volumes, keyOf(action.root), {
        metadata: { uid: action.root.metadata.uid },
        spec: { size: action.size },
      });
    case "deleteRoot":
      return api.delete(Volumes, action.root);
    case "deleteSnapshot": {
      const snapshot = await api.get(Snapshots, beside(vm, action.name));
      return snapshot && api.delete(Snapshots, snapshot);
    }
    case "claimVolume":
      return setClaim(api, action.volume, { name: vm.metadata.name, uid: vm.metadata.uid, hostName: action.hostName });
    case "releaseVolume":
      return setClaim(api, action.volume, undefined);
    case "createRun": {
      const { name, hostName } = action.run;
      const metadata = {
        name,
        namespace: hostNamespace(hostName),
        ...parentLink(vm),
        finalizers: [FINALIZERS.microVM],
      };
      return copySecret(api, vm, await api.create(MicroVMs, { metadata, spec: action.spec }), action.secretData);
    }
    case "copySecret":
      return copySecret(api, vm, action.microVM, action.secretData);
    case "editRun": {
      const { resourceVersion } = action.microVM.metadata;
      const spec = Object.fromEntries(Object.entries(action.spec).map(([field, value]) => [field, value ?? null]));
      return api.patch(MicroVMs, keyOf(action.microVM), { metadata: { resourceVersion }, spec });
    }
    case "giveKeys":
      return api.patch(Secrets, beside(action.microVM, action.microVM.spec.secret), {
        data: { [RUN_SECRET.authorizedKeys]: action.authorizedKeys ?? null },
      });
    case "deleteRun": {
      const { microVM, stopGraceSeconds } = action;
      if (microVM.spec.stopGraceSeconds !== stopGraceSeconds) {
        await api.patch(MicroVMs, keyOf(microVM), {
          metadata: { uid: microVM.metadata.uid },
          spec: { stopGraceSeconds },
        });
      }
      return api.delete(MicroVMs, microVM);
    }
    case "expire":
      return api.patch(VirtualMachines, keyOf(vm), {
        metadata: { resourceVersion: vm.metadata.resourceVersion },
        spec: { action: action.action, ttlSeconds: null },
      });
    case "start":
      return api.patch(VirtualMachines, keyOf(vm), {
        metadata: { resourceVersion: vm.metadata.resourceVersion },
        spec: { action: "start" },
      });
    case "deleteSelf":
      return api.delete(VirtualMachines, vm);
    default:
      return actOnMigration(runtime, action, vm);
  }
}

function copySecret(api: Api, vm: VirtualMachine, microVM: MicroVM, data: Record<string, string>): Promise<Secret> {
  const metadata = {
    name: microVM.spec.secret,
    namespace: microVM.metadata.namespace,
    ownerReferences: ownedBy(microVM),
    ...parentLink(vm),
  };
  return api.create(Secrets, { metadata, data });
}
