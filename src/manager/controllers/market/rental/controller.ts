import { Clusters, MachineImages, Snapshots, VirtualMachines } from "../../../../api/kinds.ts";
import { beside, type KubeObject, keyFor, keyOf, ownedBy } from "../../../../api/meta.ts";
import { ANNOTATIONS, FINALIZERS, LABELS } from "../../../../api/names.ts";
import { WORKER_REVISION, workerImageName } from "../../../../api/tenancy.ts";
import type { Rental } from "../../../../api/v1alpha1/rental.ts";
import { createProviderKey, readProviderKey } from "../../../../enrollment/seller-key.ts";
import type { Draft } from "../../../../kube/client/api.ts";
import { type RunningController, startController } from "../../../../kube/runtime/controller.ts";
import { monotonicNow } from "../../../../kube/runtime/deadline.ts";
import { getConfirmed } from "../../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../../context.ts";
import { decideRental, type ObservedRental, type RentalAction } from "./decide.ts";
import { templateSpec } from "./machine.ts";
import { createWarmObserver } from "./observe-warm.ts";
import { buyerOf, isBuyerOf } from "./own.ts";
import { type ObservedWarm, WARMING_LIMIT_MS } from "./warm.ts";

const LAUNCHING = "launching";

/** The provider's side: one VM for each Rental, and a receipt for it. */
export function startRentalController(context: ManagerContext): RunningController {
  const { api, clock, clusters, images, offers, rentals, snapshots, vms } = context;
  const observeWarm = createWarmObserver(context);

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
    const observed: ObservedRental = {
      rental,
      vm,
      ...times,
      // Read live, since a stale Offer could seem sold out.
      offer: spec.offer && !vm ? await api.get(offers.kind, keyFor(spec.offer)) : undefined,
      cluster: buyerOf(clusters, rental) ?? (await unlisted()),
      image: await getConfirmed(api, images, keyFor(workerImageName(spec.join.version))),
      origin: vm?.spec.fromSnapshot ? snapshots.get(beside(vm, vm.spec.fromSnapshot)) : undefined,
      hasSeveralHosts: context.hosts.size > 1,
      key: await readProviderKey(api),
    };
    return vm ? observed : { ...observed, warm: await observeWarm(observed) };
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
      case "createTemplate": {
        // It goes by itself if its Rental ends first.
        const spec = { ...templateSpec(rental.spec.join.version, action.shape), ttlSeconds: WARMING_LIMIT_MS / 1000 };
        return api.create(VirtualMachines, { ...warmPart(action.warm, rental), spec });
      }
      case "createSnapshot":
        return api.create(Snapshots, { ...warmPart(action.warm, rental), spec: { virtualMachine: action.warm.name } });
      case "setAside": {
        const annotations = { [ANNOTATIONS.forkFailedAt]: new Date(clock.now()).toISOString() };
        return api.patch(Snapshots, keyOf(action.snapshot), {
          metadata: { uid: action.snapshot.metadata.uid, annotations },
        });
      }
      case "createVM": {
        const metadata = { name, namespace, ownerReferences: ownedBy(rental), finalizers: [FINALIZERS.virtualMachine] };
        return api.create(VirtualMachines, { workspace: rental.workspace, metadata, spec: action.spec });
      }
      case "delete":
        return api.delete(action.kind, action.object);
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
  const launching = rentals.index(({ status }) => [
    status?.phase === "Provisioning" && !status.vm ? LAUNCHING : undefined,
  ]);
  const enqueueLaunching = (): void => {
    for (const rental of launching(LAUNCHING)) controller.enqueue(keyOf(rental));
  };
  images.onChange(enqueueLaunching);
  for (const cache of [vms, snapshots])
    cache.onChange(({ metadata }) => metadata.labels?.[LABELS.warmFor] && enqueueLaunching());
  offers.onChange(({ metadata }) => {
    for (const rental of waitingFor(metadata.name)) controller.enqueue(keyOf(rental));
  });
  return controller;
}

function warmPart({ name, owner }: ObservedWarm, { workspace, metadata }: Rental): Omit<Draft<KubeObject>, "spec"> {
  const labels = { [LABELS.warmFor]: owner.metadata.uid };
  return { workspace, metadata: { name, namespace: metadata.namespace, labels, ownerReferences: ownedBy(owner) } };
}
