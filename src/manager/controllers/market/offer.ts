import { Rentals } from "../../../api/kinds.ts";
import { condition, controllerOf, isDeleting, keyFor } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { Offer, OfferStatus } from "../../../api/v1alpha1/offer.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { UnknownWorkspace } from "../../../kube/client/api.ts";
import { type Decision, type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { hasFinalizer } from "../../../kube/runtime/finalizers.ts";
import { parseBytes } from "../../../system/quantity.ts";
import type { ManagerContext } from "../../context.ts";
import { missingLabel } from "../../scheduler/place.ts";

export interface ObservedOffer {
  offer: Offer;
  /** The UIDs of the sold Rentals that have, or may yet get, a VM. */
  holding: string[];
  /** All Rentals that name the Offer. */
  rentals: Rental[];
  hosts: Host[];
}

export function isOpenTo(offer: Offer, namespace = ""): boolean {
  return !isDeleting(offer) && (offer.spec.namespaces?.includes(namespace) ?? true);
}

/** Why an Offer is not for sale on a Rental's terms, if that is so. */
export function whyRefused(offer: Offer, rental: Rental): string | undefined {
  const { spec } = rental;
  const namespace = fullNamespace(rental);
  const subject = `Offer "${offer.metadata.name}"`;
  if (!isOpenTo(offer, namespace)) return `${subject} is not open to ${namespace}`;
  const price = offer.spec.pricePerHour;
  return price === spec.pricePerHour ? undefined : `${subject} costs ${price}, not ${spec.pricePerHour}`;
}

export function startOfferController(context: ManagerContext): RunningController {
  const { api, offers, rentals, vms } = context;
  const rentalsOf = rentals.index(({ spec }) => [spec.offer]);
  const vmsOf = vms.index((vm) => [controllerOf(vm, Rentals)?.uid]);

  async function observe(offer: Offer): Promise<ObservedOffer> {
    const { sold = [] } = offer.status ?? {};
    const cached = rentalsOf(offer.metadata.name);
    const isCached = sold.every((uid) => rentals.withUID(uid));
    // While a shard of kcp is away, a Rental that is not known keeps its place.
    const listed = isCached
      ? cached
      : await api.list(Rentals).then(
          ({ items }) => items,
          (error) => (error instanceof UnknownWorkspace ? undefined : Promise.reject(error)),
        );
    const known = listed ?? cached;
    const byUID = new Map(known.map((rental) => [rental.metadata.uid, rental]));
    const holds = (uid: string): boolean => {
      const rental = byUID.get(uid);
      if (!rental && !listed) return true;
      const isOver =
        !rental ||
        rental.status?.phase === "Failed" ||
        (isDeleting(rental) && !hasFinalizer(rental, FINALIZERS.rental));
      return vmsOf.count(uid) > 0 || !isOver;
    };
    return { offer, holding: sold.filter(holds), rentals: cached, hosts: context.hosts.list() };
  }

  const controller = startController(context, {
    cache: offers,
    finalizer: FINALIZERS.offer,
    observe,
    decide: decideOffer,
    act: async (_action: never) => {},
  });
  rentals.onChange(({ spec }) => spec.offer && controller.enqueue(keyFor(spec.offer)));
  vms.onChange((vm, _previous, gone) => gone && controllerOf(vm, Rentals) && controller.enqueueAll());
  context.hosts.onChange(controller.enqueueAll);
  return controller;
}

/** Only this decision sells an Offer's places, so one status write settles which Rentals have them. */
export function decideOffer({ offer, holding, rentals, hosts }: ObservedOffer): Decision<OfferStatus, never> {
  const { count } = offer.spec;
  const age = ({ metadata }: Rental): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const held = new Set(holding);
  const waiting = rentals
    .filter((rental) => !isDeleting(rental) && rental.status?.phase !== "Failed" && !whyRefused(offer, rental))
    .sort((a, b) => (age(a) < age(b) ? -1 : 1))
    .map(({ metadata }) => metadata.uid)
    .filter((uid) => !held.has(uid));
  const sold = [...holding, ...waiting.slice(0, Math.max(0, count - holding.length))];
  if (isDeleting(offer)) {
    const message = "waiting for its Rentals to end";
    const conditions = [condition("Ready", false, "InUse", message)];
    return { status: { sold, available: 0, message, conditions }, release: sold.length === 0 };
  }
  const available = Math.max(0, count - sold.length);
  const message = hosts.some((host) => suits(host, offer))
    ? undefined
    : "no host has its hostSelector's labels, its CPUs and its memory";
  const ready = message
    ? condition("Ready", false, "NoHost", message)
    : condition("Ready", true, available > 0 ? "ForSale" : "SoldOut");
  const live = rentals.filter((rental) => sold.includes(rental.metadata.uid) && !isDeleting(rental));
  const users = usedBy(live.map((rental) => `Rental ${fullNamespace(rental)}/${rental.metadata.name}`));
  return { status: { sold, available, usedBy: users, message, conditions: [ready] } };
}

function suits(host: Host, { spec }: Offer): boolean {
  const { cpus = 0, memory = "0Mi" } = host.status?.capacity ?? {};
  return !missingLabel(spec, host) && spec.cpus <= cpus && parseBytes(spec.memory) <= parseBytes(memory);
}
