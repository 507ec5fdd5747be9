import { beside, keyFor, keyText } from "../../../../api/meta.ts";
import { LABELS } from "../../../../api/names.ts";
import { getConfirmed } from "../../../../kube/runtime/store.ts";
import { isBlocker } from "../../../blocker.ts";
import type { ManagerContext } from "../../../context.ts";
import { defaultVmm } from "../../../default-vmm.ts";
import type { ObservedRental } from "./decide.ts";
import { shapeOf } from "./shape.ts";
import { type ObservedWarm, warmName } from "./warm.ts";

/** The observer resolves to undefined if no warm Snapshot could serve the Rental. */
export function createWarmObserver(
  context: ManagerContext,
): (observed: ObservedRental) => Promise<ObservedWarm | undefined> {
  const { api, hosts, quotas, snapshots, vms } = context;
  const snapshotsFor = snapshots.index(({ metadata }) => [metadata.labels?.[LABELS.warmFor]]);
  const forksOf = vms.index((vm) => [vm.spec.fromSnapshot && keyText(beside(vm, vm.spec.fromSnapshot))]);

  return async (observed) => {
    const { rental, cluster, offer, image } = observed;
    const owner = cluster ?? offer;
    const shape = shapeOf(observed);
    const isWanted = cluster?.spec.workers.warm ?? !quotas.limitsStorageOf(rental);
    if (!owner || image?.spec.builtin !== "worker" || !shape || isBlocker(shape)) return undefined;

    const name = warmName(owner, image, shape, shape.vmm ?? defaultVmm(context));
    const snapshot = await getConfirmed(api, snapshots, beside(rental, name));
    const template = await getConfirmed(api, vms, beside(rental, name));
    const hostName = snapshot?.status?.source?.hostName;
    const unused = snapshotsFor(owner.metadata.uid).filter((other) => {
      const isBeside = other.workspace === rental.workspace && other.metadata.namespace === rental.metadata.namespace;
      const isInUse = forksOf.count(keyText(beside(rental, other.metadata.name))) > 0;
      return isBeside && other.metadata.name !== name && !isInUse;
    });
    return {
      isWanted,
      owner,
      name,
      snapshot,
      template,
      host: hostName ? hosts.get(keyFor(hostName)) : undefined,
      unused,
    };
  };
}
