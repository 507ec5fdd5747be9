import type { KeyObject } from "node:crypto";
import type { Blocker } from "../../../../api/blocker.ts";
import { Rentals } from "../../../../api/kinds.ts";
import { condition, conditionOf, controllerOf, isCurrent, isDeleting, isReady } from "../../../../api/meta.ts";
import { ANNOTATIONS } from "../../../../api/names.ts";
import type { Reason } from "../../../../api/reasons.ts";
import { KUBERNETES_MINORS, WORKER_REVISION } from "../../../../api/tenancy.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { MonotonicTime } from "../../../../api/v1alpha1/fields.ts";
import type { MachineImage } from "../../../../api/v1alpha1/machine-image.ts";
import type { Offer } from "../../../../api/v1alpha1/offer.ts";
import type { Rental, RentalStatus } from "../../../../api/v1alpha1/rental.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Decision } from "../../../../kube/runtime/controller.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { signReceipt } from "../../../../protocol/receipt.ts";
import { DEFAULT_VMM } from "../../../../vmm/capabilities.ts";
import { isBlocker } from "../../../blocker.ts";
import { UNPLACED } from "../../../scheduler/place.ts";
import { whyRefused } from "../offer.ts";
import { type Shape, workerSpec } from "./machine.ts";

/** The buyer is better served by another provider than by a queue. */
const UNPLACED_LIMIT_MS = 20_000;
const HOPELESS = [
  ...UNPLACED,
  "OverQuota",
  "DiskTooSmall",
  "Unsupported",
  "ImageNotAllowed",
  "NetworkNotAllowed",
  "NoAddress",
];
const MINUTE_MS = 60_000;

/** Where an object is absent, a live read has confirmed that. */
export interface ObservedRental {
  rental: Rental;
  /** The VM with the Rental's name, which may belong to something else. */
  vm?: VirtualMachine;
  offer?: Offer;
  /** The Cluster that buys the Rental, if both are in one namespace. */
  cluster?: Cluster;
  image?: MachineImage;
  /** Read only until there is a receipt. */
  key?: KeyObject;
  now: MonotonicTime;
  wallMs: number;
}

export type RentalAction =
  | { do: "createKey" }
  | { do: "createImage" }
  | { do: "deleteImage"; image: MachineImage }
  | { do: "createVM"; spec: VirtualMachineSpec }
  | { do: "deleteVM"; vm: VirtualMachine };

type RentalDecision = Decision<RentalStatus, RentalAction>;

export function decideRental(observed: ObservedRental): RentalDecision {
  const { rental, image } = observed;
  // Deleting with --cascade=orphan takes the owner reference away.
  const isOwn = (vm: VirtualMachine): boolean =>
    controllerOf(vm, Rentals)?.uid === rental.metadata.uid ||
    (rental.status?.vm !== undefined && vm.metadata.uid === rental.status.vm.uid);
  const vm = observed.vm && isOwn(observed.vm) ? observed.vm : undefined;
  const removal: RentalAction[] = vm && !isDeleting(vm) ? [{ do: "deleteVM", vm }] : [];
  const fail = (reason: Reason, message: string, ...actions: RentalAction[]): RentalDecision => ({
    status: report(observed, "Failed", reason, message),
    event: warning(reason, message),
    actions: [...actions, ...removal],
  });

  if (isDeleting(rental)) {
    const message = `waiting for its VM to go${vm?.status?.message ? `: ${vm.status.message}` : ""}`;
    return { status: report(observed, "Terminating", "Terminating", message), actions: removal, release: !vm };
  }
  if (rental.status?.phase === "Failed") return { status: rental.status, actions: removal };
  if (vm ? isDeleting(vm) : rental.status?.vm) return fail("MachineGone", "its VM was deleted");
  if (observed.vm && !vm) return fail("NameTaken", `VM "${rental.metadata.name}" exists, and is not its own`);
  if (vm && rental.status?.receipt) return active(observed, vm);

  if (image?.status?.phase === "Failed" && !isDeleting(image)) {
    const message = `the worker image could not be built: ${image.status.message}`;
    // Delete the failed image, so that it is built again for the next Rental.
    return fail("ImageFailed", message, ...(image.spec.builtin ? [{ do: "deleteImage", image } as const] : []));
  }
  const { version } = rental.spec.join;
  if (!image && !KUBERNETES_MINORS.includes(version))
    return fail(
      "Unsupported",
      `this installation builds workers of Kubernetes ${KUBERNETES_MINORS.join(" and ")}, not ${version}`,
    );
  if (!vm && image && isOutdatedImage(image) && KUBERNETES_MINORS.includes(version)) {
    const status = report(observed, "Pending", "Queued", "replacing the worker image of an earlier release");
    return { status, actions: isDeleting(image) ? [] : [{ do: "deleteImage", image }], recheckMs: 1000 };
  }
  const tools: RentalAction[] = [
    ...(observed.key ? [] : [{ do: "createKey" } as const]),
    ...(image ? [] : [{ do: "createImage" } as const]),
  ];
  if (!vm) {
    const shape = shapeOf(observed);
    if (!shape) return { status: report(observed, "Pending", "Queued", `waiting for Offer "${rental.spec.offer}"`) };
    if (isBlocker(shape)) return fail(shape.reason, shape.message);
    const actions: RentalAction[] = [...tools, { do: "createVM", spec: workerSpec(rental.spec.join, shape) }];
    return { status: report(observed, "Provisioning", "Booting", "starting"), actions };
  }

  const kept = { vm: { name: vm.metadata.name, uid: vm.metadata.uid } };
  const { id: vmID, ip: address, sshHostKeys: hostKeys, message = "starting" } = vm.status ?? {};
  if (isReady(vm) && observed.key && vmID && address && hostKeys) {
    const receipt = signReceipt(observed.key, rental, { vmID, address, hostKeys });
    const status = { ...kept, receipt, startedAt: new Date(observed.wallMs).toISOString() };
    return {
      ...active({ ...observed, rental: { ...rental, status } }, vm),
      event: normal("Active", `its VM is ${vmID}`),
    };
  }
  const status = { ...report(observed, "Provisioning", "Booting", message), ...kept };
  if (!HOPELESS.includes(conditionOf(vm.status, "Ready")?.reason ?? "")) return { status, actions: tools };
  const since = rental.status?.blockedSince;
  const blockedMs = since && elapsedMs(since, observed.now);
  if (blockedMs !== undefined && blockedMs >= UNPLACED_LIMIT_MS) return fail("NoCapacity", message);
  return {
    status: { ...status, blockedSince: blockedMs === undefined ? observed.now : since },
    recheckMs: UNPLACED_LIMIT_MS - (blockedMs ?? 0),
  };
}

/** One that a later release asked for is left alone. */
function isOutdatedImage({ metadata, spec }: MachineImage): boolean {
  const revision = metadata.annotations?.[ANNOTATIONS.workerRevision] ?? 0;
  return spec.builtin === "worker" && Number(revision) < Number(WORKER_REVISION);
}

/** Returns undefined until the Offer has sold the Rental a place, or refused it. */
function shapeOf({ rental, offer, cluster }: ObservedRental): Shape | Blocker | undefined {
  const { size, join } = rental.spec;
  const refuse = (message: string): Blocker => ({ reason: "Refused", message });
  // A manager that has lost the lead can still create a Rental, after its claim has gone.
  if (cluster && isDeleting(cluster)) return refuse("its Cluster is being deleted");
  const network = cluster?.status?.site?.network;
  if (!network && (size || !join.tunnel))
    return refuse("it needs an Offer and a tunnel, since its Cluster is not here");
  // Not every VMM attaches disks to a running guest. A foreign buyer has no Volumes here, and no say in the host.
  const placement = network && rental.spec.volumes && { hostName: rental.spec.volumes.hostName, vmm: DEFAULT_VMM };
  if (size) return { ...size, network, ...placement };
  if (!offer) return refuse(`there is no Offer "${rental.spec.offer}"`);
  if (!offer.status?.sold?.includes(rental.metadata.uid)) {
    const why = whyRefused(offer, rental);
    if (why) return refuse(why);
    const soldOut = isCurrent(offer) && offer.status?.available === 0;
    return soldOut ? { reason: "SoldOut", message: `Offer "${offer.metadata.name}" is sold out` } : undefined;
  }
  const { cpus, memory, disk, hostSelector, egress } = offer.spec;
  return { cpus, memory, disk, hostSelector, ...placement, ...(join.tunnel ? { egress } : { network }) };
}

function active(observed: ObservedRental, vm: VirtualMachine): RentalDecision {
  const { spec, status: { startedAt = "", cost: before = 0 } = {} } = observed.rental;
  const spentMs = Math.max(0, observed.wallMs - Date.parse(startedAt));
  // The cost never falls, even if the wall clock goes back.
  const cost = Math.max(before, Number(((Math.floor(spentMs / MINUTE_MS) * spec.pricePerHour) / 60).toFixed(6)));
  const status = isReady(vm)
    ? { ...report(observed, "Active", "Active"), conditions: [condition("Ready", true, "Active")] }
    : report(observed, "Active", "MachineNotReady", vm.status?.message ?? "its VM is not Ready");
  return {
    status: { ...status, cost },
    recheckMs: spec.pricePerHour > 0 ? MINUTE_MS - (spentMs % MINUTE_MS) : undefined,
  };
}

function report(
  { rental }: ObservedRental,
  phase: RentalStatus["phase"],
  reason: Reason,
  message?: string,
): RentalStatus {
  const { vm, receipt, startedAt, cost } = rental.status ?? {};
  return { vm, receipt, startedAt, cost, phase, message, conditions: [condition("Ready", false, reason, message)] };
}
