import { Clusters, MachineImages, VirtualMachines } from "../../../../api/kinds.ts";
import { keyFor, keyOf, ownedBy } from "../../../../api/meta.ts";
import { ANNOTATIONS, FINALIZERS } from "../../../../api/names.ts";
import { WORKER_REVISION, workerImageName } from "../../../../api/tenancy.ts";
import type { Rental } from "../../../../api/v1alpha1/rental.ts";
import { createProviderKey, readProviderKey } from "../../../../enrollment/seller-key.ts";
import { type RunningController, startController } from "../../../../kube/runtime/controller.ts";
import { monotonicNow } from "../../../../kube/runtime/deadline.ts";
import { getConfirmed } from "../../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../../context.ts";
import { decideRental, type ObservedRental, type RentalAction } from "./decide.ts";
import { buyerOf, isBuyerOf } from "./own.ts";

/** The provider's side: one VM for each Rental, and a receipt for it. */
export function startRentalController(context: ManagerContext): RunningController {
  const { api, clock, clusters, images, offers, rentals, vms } = context;

  async function observe(rental: Rental): Promise<ObservedRental> {
    const { metadata, spec, status, workspace } = rental;
    const vm = await getConfirmed(api, vms, keyOf(rental));
    const times = { now: monotonicNow(clock), wallMs: clock.now() };
    if (status?.receipt) return { rental, vm, ...times };
    const isBuyer = (cluster: Parameters<typeof isBuyerOf>[0]): boolean => isBuyerOf(cluster, rental);
    const unlisted = async (): Promise<ObservedRental["cluster"]> =>
      vm || spec.join.tunnel
        ? undefined
        : (await api.list(Clusters, { workspace, namespace: metadata.namespace })).items.find(isBuyer);
    return {
      rental,
      vm,
      ...times,
      // Read live, since a stale Offer could seem sold out.
      offer: spec.offer && !vm ? await api.get(offers.kind, keyFor(spec.offer)) : undefined,
      cluster: buyerOf(clusters, rental) ?? (await unlisted()),
      image: await getConfirmed(api, images, keyFor(workerImageName(spec.join.version))),
      key: await readProviderKey(api),
    };
  }

  function act(action: RentalAction, rental: Rental): Promise<unknown> {
    const { name, namespace } = rental.metadata;
    switch (action.do) {
      case "createKey":
        return createProviderKey(api);
      case "createImage": {
        const { version } = rental.spec.join;
        const metadata = {
          name: workerImageName(version),
          annotations: { [ANNOTATIONS.workerRevision]: WORKER_REVISION },
        };
        return api.create(MachineImages, { metadata, spec: { builtin: "worker", kubernetes: version } });
      }
      case "deleteImage":
        return api.delete(MachineImages, action.image);
      case "createVM": {
        const metadata = { name, namespace, ownerReferences: ownedBy(rental), finalizers: [FINALIZERS.virtualMachine] };
        return api.create(VirtualMachines, { workspace: rental.workspace, metadata, spec: action.spec });
      }
      case "deleteVM":
        return api.delete(VirtualMachines, action.vm);
    }
  }

  const controller = startController(context, {
    cache: rentals,
    finalizer: FINALIZERS.rental,
    observe,
    decide: decideRental,
    act,
  });
  const waitingFor = rentals.index(({ spec, status }) => [status?.vm ? undefined : spec.offer]);
  vms.onChange((vm) => rentals.get(keyOf(vm)) && controller.enqueue(keyOf(vm)));
  offers.onChange(({ metadata }) => {
    for (const rental of waitingFor(metadata.name)) controller.enqueue(keyOf(rental));
  });
  return controller;
}
