// Each write carries a resource version, so a late write from an earlier migration changes nothing.

import { isOver } from "../../../../api/active-migration.ts";
import { Disks, MicroVMs, Migrations, Volumes } from "../../../../api/kinds.ts";
import { condition, keyOf, ownedBy } from "../../../../api/meta.ts";
import { FINALIZERS, hostNamespace, parentLink } from "../../../../api/names.ts";
import type { Disk, DiskVolume } from "../../../../api/v1alpha1/disk.ts";
import type { MicroVM, Outgoing } from "../../../../api/v1alpha1/microvm.ts";
import type { Migration, MigrationState } from "../../../../api/v1alpha1/migration.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import type { Runtime } from "../../../../kube/runtime/runtime.ts";
import { writeStatus } from "../../../../kube/runtime/status.ts";
import { ADOPTED } from "../../volume/adoption.ts";

export type MigrationAction =
  | { do: "offerDisk"; disk: Disk; to?: string }
  | { do: "copyDisk"; disk: Disk; to: string; arrival: DiskVolume["arrival"] }
  | { do: "setOutgoing"; microVM: MicroVM; outgoing?: Outgoing }
  | { do: "resumeRun"; microVM: MicroVM }
  | { do: "handVolume"; volume: Volume; hostName: string }
  | { do: "recordMigration"; move: MigrationState; migration?: Migration }
  | { do: "forgetMigration"; migration: Migration };

export async function actOnMigration(runtime: Runtime, action: MigrationAction, vm: VirtualMachine): Promise<unknown> {
  const { api } = runtime;
  switch (action.do) {
    case "offerDisk": {
      const metadata = { resourceVersion: action.disk.metadata.resourceVersion };
      return api.patch(Disks, keyOf(action.disk), { metadata, spec: { volume: { readableBy: action.to ?? null } } });
    }
    case "copyDisk": {
      const { metadata, spec, status } = action.disk;
      const { [ADOPTED]: _, ...annotations } = metadata.annotations ?? {};
      const { name, labels } = metadata;
      // Use the Disk's present size, since a pending resize would make the copy larger than the original.
      const own = { sizeBytes: status?.sizeBytes, existing: spec.volume?.remote !== undefined, readableBy: undefined };
      // The data that is copied fits only the base that it rests on now.
      const base = status?.content ?? spec.volume?.base;
      return api.create(Disks, {
        metadata: { name, namespace: hostNamespace(action.to), labels, annotations, finalizers: [FINALIZERS.disk] },
        spec: { volume: { ...spec.volume, ...own, base, arrival: action.arrival } },
      });
    }
    case "setOutgoing": {
      const metadata = { resourceVersion: action.microVM.metadata.resourceVersion };
      return api.patch(MicroVMs, keyOf(action.microVM), { metadata, spec: { outgoing: action.outgoing ?? null } });
    }
    case "resumeRun": {
      // `resume` is never unset, so the UID is a sufficient precondition.
      const metadata = { uid: action.microVM.metadata.uid };
      return api.patch(MicroVMs, keyOf(action.microVM), { metadata, spec: { incoming: { resume: true } } });
    }
    case "handVolume": {
      const { volume, hostName } = action;
      const conditions = [condition("Ready", false, "Moving", `being opened on host "${hostName}"`)];
      return api.replaceStatus(Volumes, { ...volume, status: { ...volume.status, hostName, conditions } });
    }
    case "recordMigration":
      return record(runtime, vm, action.move, action.migration);
    case "forgetMigration":
      return api.delete(Migrations, action.migration);
  }
}

async function record(
  runtime: Runtime,
  vm: VirtualMachine,
  move: MigrationState,
  existing: Migration | undefined,
): Promise<Migration> {
  const { name, from, to, live, cause, phase, message } = move;
  const migration =
    existing ??
    (await runtime.api.create(Migrations, {
      workspace: vm.workspace,
      metadata: { name, namespace: vm.metadata.namespace, ownerReferences: ownedBy(vm), ...parentLink(vm) },
      spec: { virtualMachine: vm.metadata.name, from, to, live, cause },
    }));
  const endedAt = isOver(move) ? new Date(runtime.clock.now()).toISOString() : undefined;
  const status = { phase, message, endedAt, conditions: [condition("Ready", phase === "Succeeded", phase, message)] };
  return writeStatus(runtime, Migrations, migration, status);
}
