import type { Secret } from "../../../../api/kinds.ts";
import { beside, keyFor } from "../../../../api/meta.ts";
import { diskName, hostNamespace } from "../../../../api/names.ts";
import type { Disk } from "../../../../api/v1alpha1/disk.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { MigrationState } from "../../../../api/v1alpha1/migration.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { getConfirmed } from "../../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../../context.ts";

export interface MigratingVolume {
  volume: Volume;
  /** The Volume's Disk on the host that the Volume's status names. */
  disk?: Disk;
  /** The Volume's Disk on the target host. It may be left over from an earlier migration. */
  copy?: Disk;
}

/** The objects that take part in a migration. If a run or Volume is absent, a live read has confirmed that. */
export interface ActiveMigration {
  move: MigrationState;
  source?: MicroVM;
  target?: MicroVM;
  sourceSecret?: Secret;
  targetSecret?: Secret;
  volumes: MigratingVolume[];
}

export async function observeActiveMigration(
  context: ManagerContext,
  vm: VirtualMachine,
  move: MigrationState,
): Promise<ActiveMigration> {
  const { api, disks, microVMs, secrets } = context;
  const sourceKey = move.sourceRun ? keyFor(move.sourceRun, hostNamespace(move.from)) : undefined;
  const targetKey = move.targetRun ? keyFor(move.targetRun, hostNamespace(move.to)) : undefined;
  const named = await Promise.all(move.volumes.map((name) => getConfirmed(api, context.volumes, beside(vm, name))));
  const diskOn = (volume: Volume, host = ""): Disk | undefined =>
    disks.get(keyFor(diskName(volume), hostNamespace(host)));
  return {
    move,
    source: sourceKey && (await getConfirmed(api, microVMs, sourceKey)),
    target: targetKey && (await getConfirmed(api, microVMs, targetKey)),
    sourceSecret: sourceKey && secrets.get(sourceKey),
    targetSecret: targetKey && secrets.get(targetKey),
    volumes: named
      .filter((volume) => volume !== undefined)
      .map((volume) => ({ volume, disk: diskOn(volume, volume.status?.hostName), copy: diskOn(volume, move.to) })),
  };
}
